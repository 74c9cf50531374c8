#!/bin/sh
# Runs once in each round.
set -e
cd "$WORKSPACE"
python3 - <<'END'
import csv, json, os, re

stock = {row["item"]: int(row["count"]) for row in csv.DictReader(open("in/stock.csv"))}
if note := os.environ.get("DELIVERY_NOTE"):
    for count, item in re.findall(r"(\d+) (\w+)", open(note).read()):
        stock[item] += int(count)
json.dump({item: 20 - n for item, n in stock.items() if n < 20}, open("out/order.json", "w"))
END
