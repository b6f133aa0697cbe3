"""The steps that get evidence out of ORT. Each returns a frozen value."""
