#!/bin/sh
set -e
cd /workspace
cat > service.toml <<'END'
name = "checkout"

[server]
port = 8443
workers = 16

[features]
enabled = ["cart", "gift-cards"]
END
