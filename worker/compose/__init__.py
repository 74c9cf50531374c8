"""A task's services. Each side service is a sandbox on a slot of its own."""
