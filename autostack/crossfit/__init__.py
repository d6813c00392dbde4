"""The one fold loop, its scheduling and its cache, for the search and the fixed stacks alike."""
