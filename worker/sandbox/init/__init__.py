"""PID 1 of every sandbox: it runs commands, moves files and relays connections for the worker.

It is driven over the container's standard streams, which is why a trial needs no `docker exec`.
It runs on its own Python from a read-only volume, whatever the image holds. Every trial pays for
its start, so it imports only modules that are built into the interpreter.
"""
