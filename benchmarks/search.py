"""How soon a search of many transcripts shows its first hit, in a browser.

Each transcript has 30 calls, whose tool results are 100 KB of Python's own source.
"""

import random
import sqlite3
import sysconfig
import tempfile
import time
from contextlib import closing
from pathlib import Path

import click
from playwright.sync_api import sync_playwright

from benchmarks.timing import benchmark, seconds
from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.call_log import CallLogWriter
from sweepyard.orchestrator.archive.sweeps import Archive
from tests.orchestrator.transcripts.recordings import answers, asks, chat, says
from tests.orchestrator.web.serving import chromium, serving
from tests.synthetic_archive import synthetic_sweep

CALLS, BYTES = 30, 100_000
SEARCHES = {
    "a common word": "return",
    "a word that only the last one has": "unparsable",
    "a phrase that only the last one has": '"the reactor was unparsable"',
}


def stock(root, count):
    archive = Archive.at(str(root))
    plan = synthetic_sweep(archive, "large", harnesses=5, models=4, tasks=count // 20, detailed=0)
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(path.read_text(errors="replace") for path in files).replace("unparsable", "")
    chance = random.Random(0)
    for result in (results := archive.results(plan)):
        starts = (chance.randrange(len(source) - BYTES) for _ in range(CALLS))
        outputs = [source[start : start + BYTES // CALLS] for start in starts]
        outputs[-2] += " So the reactor was unparsable." * (result is results[-1])
        history, calls = [says("user", "Mend the parser.")], []
        for seq, output in enumerate(outputs, 1):
            calls.append(chat(seq, history, reply := asks(f'{{"command": "cat {seq}.py"}}')))
            history = [*history, reply, answers(output)]
        (folder := root / layout.attempt("large", result.trial, result.attempt)).mkdir(parents=True)
        CallLogWriter(folder / layout.CALLS).write(*calls)
    return plan.size


def indexed(home):
    for path in home.rglob("search/*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            return database.execute("SELECT count(*) FROM filters").fetchone()[0]
    return 0


@benchmark(__doc__)
@click.option("--transcripts", default=10_000)
def main(transcripts):
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        count = stock((home := Path(scratch)) / "archive", transcripts)
        tab = playwright.chromium.launch(**chromium()).new_page()

        def search(name):
            def first_hit():
                tab.goto(f"{server.url}search?q={SEARCHES[name]}", wait_until="commit")
                tab.wait_for_function(
                    "() => document.querySelector('#transcripts tbody tr')", timeout=0
                )

            print(f"  {name:50} {seconds(first_hit):6.2f} s")
            tab.goto("about:blank")

        with serving(home) as server:
            tab.goto(server.url)
            print(f"{count:,} transcripts, before any is indexed")
            for name in list(SEARCHES)[:2]:
                search(name)
            began = time.monotonic()
            while indexed(home) < count:
                time.sleep(1)
            size = sum(path.stat().st_size for path in home.rglob("search/*.sqlite"))
            print(f"Indexed in {time.monotonic() - began:.0f} s, as {size / 1e6:.0f} MB")
        with serving(home) as server:
            tab.goto(server.url)
            print("With the index, on a server that has just started")
            for name in SEARCHES:
                search(name)


if __name__ == "__main__":
    main()
