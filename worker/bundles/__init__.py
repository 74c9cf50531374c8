"""Harnesses, built once and mounted read-only."""
