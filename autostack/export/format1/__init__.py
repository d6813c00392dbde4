"""The migration from format 1 (autostack 0.1 and 0.2), whose models were pickles.

An export is converted each time it is loaded. A search's folder and its cached fits are converted on disk, once.
Either way the stack keeps reading cells as it did, since that is how its models saw them.
"""
