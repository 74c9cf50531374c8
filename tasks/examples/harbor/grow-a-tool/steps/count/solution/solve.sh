#!/bin/bash
cat > tally.py <<'PYTHON'
import re
import sys
from collections import Counter

counts = Counter(re.findall("[a-z]+", sys.stdin.read().lower()))
for word in sorted(counts, key=lambda word: (-counts[word], word)):
    print(counts[word], word)
PYTHON
