#!/bin/sh
set -e
cd /workspace
for note in inbox/*; do
  year=$(sed -n '1s/^Date: \([0-9]\{4\}\)-.*/\1/p' "$note")
  [ -n "$year" ] || continue
  mkdir -p "archive/$year"
  mv "$note" "archive/$year/$(basename "$note" | tr ' ' -)"
done
