#!/bin/sh
set -e
path=/parcels total=0
while [ "$path" != null ]; do
  page=$(curl --silent --fail --retry 3 --noproxy 127.0.0.1 "$DEPOT_URL$path")
  total=$((total + $(echo "$page" | jq '[.parcels[].grams] | add')))
  path=$(echo "$page" | jq --raw-output .next)
done
echo "$total" > "$WORKSPACE/out/total.txt"
