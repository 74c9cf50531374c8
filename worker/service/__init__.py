"""All that surrounds a worker's trials: leases, delivery, commits and upkeep. See service.py."""
