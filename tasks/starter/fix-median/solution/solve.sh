#!/bin/sh
set -e
cd /workspace
cat > median.py <<'END'
import statistics
import sys

print(statistics.median(map(float, sys.stdin.read().split())))
END
