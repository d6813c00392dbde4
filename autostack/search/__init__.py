"""The search: what to fit next, which stack to try next, and which one wins."""
