"""ORT's profile, as a `Profile`."""
