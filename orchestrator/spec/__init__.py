"""The frozen models that cross every boundary."""
