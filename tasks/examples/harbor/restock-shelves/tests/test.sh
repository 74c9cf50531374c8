#!/bin/bash
python3 -I - <<'PYTHON'
import json
from collections import Counter
from pathlib import Path

ordered = Counter()
for order in json.loads(Path("/data/orders.json").read_text()):
    ordered[order["sku"]] += order["quantity"]
print("ordered:", dict(ordered))
Path("/logs/verifier/reward.txt").write_text(str(int(ordered == {"hinge": 17, "shackle": 6})))
PYTHON
