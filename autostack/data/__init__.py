"""Tables: reading them, typing their columns, the target, the metrics and the folds."""
