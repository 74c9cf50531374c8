"""The sweepyard command."""
