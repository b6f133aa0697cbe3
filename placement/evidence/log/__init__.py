"""ORT's log, as a `SessionLog` for each session in it."""
