"""MLflow: trials as runs, and exports as models."""
