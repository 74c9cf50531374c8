"""The only way from a sandbox to a model."""
