"""The views of a whole program."""
