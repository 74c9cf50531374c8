"""The delay that the proxy adds to a call, beside LiteLLM's.

One probe times the same calls three ways: straight to a stand-in provider, through LiteLLM's
proxy, and as the harness of a real `sweepyard run`, relay and recording included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.model_server import model_server
from benchmarks.peers import OFFLINE, peer
from benchmarks.rig import QUIET, SWEEPYARD
from tests.waiting import free_port, port_is_open, wait_until

PROBE = Path(__file__).parent / "probe"
KEY = "sk-benchmark-0123456789abcdef0123456789"


def probe_on_host(url: str, calls: int) -> dict[str, float]:
    env = {"SWEEPYARD_BASE_URL": url, "SWEEPYARD_API_KEY": KEY, "PROBE_CALLS": str(calls)}
    return json.loads(subprocess.check_output([sys.executable, PROBE / "probe.py"], env=env))


def probe_in_trial(upstream: str, calls: int, folder: Path) -> dict[str, float]:
    env = os.environ | {"OPENAI_BASE_URL": f"{upstream}/v1", "OPENAI_API_KEY": KEY}
    env |= {"SWEEPYARD_ARCHIVE": str(folder / "archive")}
    run = ["run", "--name", "delay", "-a", PROBE, "-m", "openai/gpt-5", "-p", "starter", "-l", "1"]
    for arguments in ([*run, "--ae", f"PROBE_CALLS={calls}"], ["pull", "delay", "-o", folder]):
        subprocess.run([SWEEPYARD, *arguments], env=env, check=True, stdout=subprocess.DEVNULL)
    (log,) = folder.glob("*/harness.log")
    return json.loads(log.read_text())


@contextmanager
def litellm(upstream: str, folder: Path) -> Iterator[str]:
    params = {"model": "openai/gpt-5", "api_base": f"{upstream}/v1", "api_key": KEY}
    config = {"model_list": [{"model_name": "bench", "litellm_params": params}]}
    (folder / "litellm.yaml").write_text(json.dumps(config))
    port = free_port()
    line = [peer("litellm"), "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
    env = os.environ | OFFLINE | {"LITELLM_MASTER_KEY": KEY}
    with subprocess.Popen(line, cwd=folder, env=env, **QUIET) as process:
        try:
            wait_until(lambda: port_is_open(port) or process.poll() is not None)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=300, help="timed calls of each kind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, model_server() as upstream:
        ours = probe_in_trial(upstream, options.calls, Path(scratch))
        bare = probe_on_host(upstream, options.calls)
        with litellm(upstream, Path(scratch)) as url:
            theirs = probe_on_host(url, options.calls)
    print("| Median, ms | No proxy | Sweepyard adds | LiteLLM adds | Ratio |")
    print("|---|---|---|---|---|")
    for name, floor in bare.items():
        added, by_peer = ours[name] - floor, theirs[name] - floor
        print(f"| {name} | {floor:.2f} | {added:.2f} | {by_peer:.1f} | {by_peer / added:.1f} |")


if __name__ == "__main__":
    main()
