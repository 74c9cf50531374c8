"""Names that users choose and that become part of a path."""

import re

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
"""Of a sweep, a worker or an attempt: one step of a path, on any store."""
SCAN_NAME = re.compile(rf"(?P<sweep>{NAME.pattern})@scan-[0-9a-f]{{8}}")
"""Of a scan of that sweep. It runs as a sweep does, under a name that no sweep can have."""
