"""From an agent's work to a reward."""
