"""A comparison for the terminal, for Markdown and as a page."""
