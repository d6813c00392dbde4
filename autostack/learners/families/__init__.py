"""A module for each kind of learner: its model, its builder and its `PRESETS`. A new module is found by itself."""
