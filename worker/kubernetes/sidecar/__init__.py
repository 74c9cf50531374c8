"""The first container of every pod, and the only one that the worker connects to.

It loads the firewall, hands each sandbox's init its link to the worker, and copies files between
sandboxes. It runs in the pod image on the standard library alone, and runs nothing of a task's.
"""
