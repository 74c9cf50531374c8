"""A task's compose file.

Sweepyard reads it itself, since Compose would interpolate the worker's variables, read any file
that the task names, and grant whatever it asks for.
"""
