#!/bin/sh
set -e
cd /workspace
awk '$4 >= 500 { sub(/[?].*/, "", $3); count[$3]++ } END { for (p in count) print count[p], p }' \
  access.log | sort -rn > errors.txt
