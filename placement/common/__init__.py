"""What every layer may use: the error type, the options, safe writing and wording."""
