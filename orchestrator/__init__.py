"""What a sweep is, and everything on the user's side."""
