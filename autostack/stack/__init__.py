"""A stack: its recipe, its score, its fitted form and its export."""
