"""Harbor and LiteLLM, each in an environment of its own, since their needs clash with ours."""

import re
import subprocess
import sys
from pathlib import Path

import platformdirs

REQUIREMENTS = {"harbor": "harbor==0.26.0", "litellm": "litellm[proxy]==1.108.22"}
_CONDA_INSTALL = Path(__file__).parents[1] / "deploy/conda_install.py"
OFFLINE = {
    "HARBOR_TELEMETRY": "off",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


def peer(name: str) -> Path:
    """Its command, which is installed on first use. Its `python` is in the same folder."""
    home = platformdirs.user_cache_path("sweepyard") / re.sub(r"[^\w.]+", "-", REQUIREMENTS[name])
    if not (home / "bin" / name).exists():
        subprocess.run([sys.executable, _CONDA_INSTALL, home, "python=3.12"], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", home]
        subprocess.run([*install, REQUIREMENTS[name]], check=True)
    return home / "bin" / name
