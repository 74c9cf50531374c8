import tomllib
from pathlib import Path

config = tomllib.loads(Path("/workspace/service.toml").read_text())
config["features"]["enabled"].sort()
assert config == {
    "name": "checkout",
    "server": {"port": 8443, "workers": 16},
    "features": {"enabled": ["cart", "gift-cards"]},
}, config
