"""A scan's trial: a model reads one archived transcript, and answers questions about it."""
