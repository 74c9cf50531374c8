#!/bin/bash
cat > tally.py <<'PYTHON'
import argparse
import re
import sys
from collections import Counter
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--skip", type=Path)
skip = parser.parse_args().skip
skipped = skip.read_text().lower().split() if skip else []

counts = Counter(re.findall("[a-z]+", sys.stdin.read().lower()))
for word in sorted(counts.keys() - skipped, key=lambda word: (-counts[word], word)):
    print(counts[word], word)
PYTHON
