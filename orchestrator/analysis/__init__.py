"""Leaderboards, intervals and comparisons."""
