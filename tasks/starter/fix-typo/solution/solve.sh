#!/bin/sh
set -e
cd /workspace
sed -i 's/recieve/receive/' notice.txt
