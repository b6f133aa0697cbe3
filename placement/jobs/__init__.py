"""The commands' work, from a model or from files to a record."""
