"""The real Harbor, in an environment of its own, since it needs another Python than ours."""

import os
import subprocess
from pathlib import Path

import platformdirs

VERSION = "0.26.0"
VARIABLES = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def harbor_bin() -> Path:
    """Holds its `harbor` and `python`. Installed on first use, unless HARBOR_BIN is set."""
    if given := os.environ.get("HARBOR_BIN"):
        return Path(given)
    home = platformdirs.user_cache_path("sweepyard") / f"harbor-{VERSION}"
    if not (home / "bin/harbor").exists():
        subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", "3.12", home], check=True)
        install = ["uv", "pip", "install", "--quiet", "--python", home, f"harbor=={VERSION}"]
        subprocess.run(install, check=True)
    return home / "bin"
