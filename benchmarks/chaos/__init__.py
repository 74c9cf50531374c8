"""A sweep on three workers, under every fault that the fleet claims to survive."""
