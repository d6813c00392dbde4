"""Out-of-fold predictions: the one fold loop, its cache, and the processes that run it."""
