"""Harbor's task format."""
