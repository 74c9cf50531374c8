"""The containers that a trial runs in."""
