#!/bin/sh
set -e
cd /workspace
cat > seconds.js <<'END'
const UNITS = [86400, 3600, 60, 1];
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const parts = line && line.match(/^(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?$/);
  console.log(parts ? UNITS.reduce((sum, unit, n) => sum + unit * (parts[n + 1] ?? 0), 0) : "invalid");
});
END
