"""What the times and outputs of `placement compare` support."""
