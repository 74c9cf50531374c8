#!/bin/sh
set -e
cd /workspace
python3 - <<'END'
import collections, csv, json

totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    if row["status"] != "refunded":
        totals[row["region"].lower()] += int(row["quantity"]) * float(row["unit_price"])
json.dump({region: round(total, 2) for region, total in totals.items()}, open("totals.json", "w"))
END
