"""Task formats. Each yields the one Task."""
