import json
from pathlib import Path

totals = json.loads(Path("/workspace/totals.json").read_text())
assert totals == {"north": 45.4, "south": 75, "east": 58.95}, totals
