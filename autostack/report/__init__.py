"""Showing results: the terminal, the figures and the HTML page."""
