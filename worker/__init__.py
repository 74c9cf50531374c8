"""What happens to one trial. Start with trial.py."""
