"""The one place that wires the parts together, for the CLI and the API alike."""
