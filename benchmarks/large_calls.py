"""How long a call takes by its size, passed through or translated, as a harness sees it.

The stand-in provider's own time is included, and is also shown alone.
"""

import json
import sys

import click

from benchmarks.model_server import model_server
from benchmarks.rig import open_rig
from benchmarks.timing import benchmark, output_of
from sweepyard.orchestrator.cli.views.tables import print_table

SIZES = {"1 KB": 1, "100 KB": 100, "2 MB": 2000, "20 MB": 20_000}
CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
CALLER = """
import json, os, statistics, time, urllib.request
key = os.environ["SWEEPYARD_API_KEY"]
headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

def milliseconds(path, kilobytes):
    messages = [{"role": "user", "content": os.urandom(kilobytes * 500).hex()}]
    body = json.dumps({"model": "m", "max_tokens": 9, "messages": messages}).encode()
    request = urllib.request.Request(os.environ["SWEEPYARD_BASE_URL"] + path, body, headers)
    start = time.perf_counter()
    urllib.request.urlopen(request).read()
    return (time.perf_counter() - start) * 1000

def median(path, kilobytes):
    return statistics.median(milliseconds(path, kilobytes) for _ in range(%d))

print(json.dumps([[median(path, size) for size in %r] for path in %r]))
"""


@benchmark(__doc__)
@click.option("--calls", default=7, help="Of each size and kind.")
def main(calls: int) -> None:
    def caller(*paths: str) -> str:
        return CALLER % (calls, list(SIZES.values()), paths)

    with open_rig() as rig, model_server() as url:
        straight = {"SWEEPYARD_BASE_URL": url, "SWEEPYARD_API_KEY": "none"}
        found = json.loads(output_of(sys.executable, "-c", caller(CHAT), env=straight))
        rig.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "sk-benchmark"}
        harness = rig.harness(f"exec python3 - <<'END'\n{caller(CHAT, MESSAGES)}END\n")
        _, (result,) = rig.sweep("-a", harness, "-m", "openai/gpt-5", "-p", rig.tasks(), reward=0)
        assert result["outcome"] == "completed", json.dumps(result)
        rig.run("pull", result["sweep"], "-o", rig.folder / "out")
        found += json.loads((rig.folder / "out" / result["trial"] / "harness.log").read_text())
    rows = (
        [name, *(f"{each:.1f}" for each in (*times, times[-1] / times[-2]))]
        for name, times in zip(("No proxy", "Passed through", "Translated"), found, strict=True)
    )
    print_table(["Median, ms", *(f">{size}" for size in SIZES), ">20 MB / 2 MB"], rows)


if __name__ == "__main__":
    main()
