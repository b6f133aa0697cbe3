"""Pure functions from evidence to a record."""
