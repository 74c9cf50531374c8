#!/bin/bash
python3 - <<'PYTHON'
import json
from urllib.request import urlopen

for item in json.load(urlopen("http://stockroom:8000/items")):
    if (short := item["minimum"] - item["stock"]) > 0:
        order = {"sku": item["sku"], "quantity": short}
        urlopen("http://stockroom:8000/orders", json.dumps(order).encode())
PYTHON
