"""From what a task says of its image to what a backend must pull or build."""
