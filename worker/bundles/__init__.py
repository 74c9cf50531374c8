"""Harnesses, built once into volumes that any task's image can mount."""
