"""The stored form of a fitted stack, and its migrations."""
