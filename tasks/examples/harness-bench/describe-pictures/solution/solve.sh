#!/bin/sh
set -e
echo "A green triangle on a white ground." > "$WORKSPACE/out/first.txt"
echo "An orange circle on a navy ground." > "$WORKSPACE/out/second.txt"
