"""`scan` from end to end: an embedded worker, the proxy, and a scripted reader."""

import json

import pytest

import sweepyard as api
from sweepyard.orchestrator.archive.sweeps import Archive
from tests.chat_server import chat_server
from tests.orchestrator.transcripts.planted_sweep import planted_sweep

CONFIG = """
[providers.lab]
base_url = "{url}/v1"
[prices."lab/reader"]
input = 100
output = 100
[models."lab/reader"]
context_window = 8000
"""
LOOP = r'"text":"bash\nls"'


def read(request):
    """It sees a loop where there is one, and invents its quote on fairness in failed trials."""
    prompt = request["messages"][-1]["content"]
    quote, failed = "Output of step 1.", "The agent failed" in prompt
    answers = {
        "earned": {"answer": "no", "quote": quote, "reason": "<b>Luck</b>."},
        "failure": {"answer": "tools" if LOOP in prompt else "wrong", "quote": quote},
        "fair": {"answer": "yes", "quote": "It never said this." if failed else quote},
        "looped": {"answer": LOOP in prompt, "quote": quote},
    }
    return {"content": json.dumps(answers)}


@pytest.fixture
def planted(home):
    with chat_server(answer=read) as (url, requests):
        (home / "config.toml").write_text(CONFIG.format(url=url))
        archive = Archive.at(str(home / "archive"))
        plan, truth = planted_sweep(archive, tasks=4)
        loops = {trial for trial, cause in truth.items() if cause == "repeated one command"}
        yield archive, plan, truth, loops, requests


def test_a_scan_stops_at_its_budget_resumes_and_its_answers_filter(planted, sweepyard, tmp_path):
    archive, plan, truth, loops, requests = planted
    before, scan = archive.results(plan), ("scan", "planted", "--with", "lab/reader", "-n", 1)
    assert "16 transcripts would be read" in sweepyard(*scan, "--dry-run").stdout
    stopped = sweepyard(*scan, "--budget", 0.5, exits=1)
    assert "To go on: sweepyard resume planted@scan-" in stopped.stdout
    assert 0 < len(requests) < 16
    done = sweepyard(*scan, "--budget", 50).stdout
    assert "Read 16 of 16 transcripts" in done
    assert f"In {len(truth)} transcripts: There is no answer to fair: its quote was not" in done
    assert 16 + len(truth) <= len(requests) <= 17 + len(truth)  # The budget may cut one short.
    assert not any("tools" in request for request in requests)

    def picked(*conditions):
        flags = (word for each in conditions for word in ("--where", each))
        return {it["trial"] for it in sweepyard.json("results", "planted", *flags)}

    passed = {result.trial for result in before} - truth.keys()
    assert loops
    assert picked("failure=tools") == loops
    assert picked("fair=Yes", "earned!=yes") == passed
    sweepyard("pull", "planted", "-o", tmp_path, "--where", "failure=tools")
    assert {path.parent.name for path in tmp_path.glob("*/result.json")} == loops
    report = sweepyard.json("report", "planted", "--where", "earned!=no")
    assert {row["mean"] for row in report["leaderboard"]} == {0}
    assert "as model-labelled by lab/reader" in report["warnings"][0]
    assert "failure: tools (model-labelled by" in sweepyard("show", "planted", min(loops)).stdout
    assert archive.results(plan) == before
    assert archive.sweeps() == ["planted"]

    name = stopped.stderr.split()[1].rstrip(":")
    reading = api.Sweep(name)
    assert {call.role for call in reading.calls(min(loops))} <= {"scan", "control"}
    assert all(result.usage.cost_usd for result in reading.results())
    assert "is a scan" in sweepyard("report", name, exits=2).stderr


def test_python_asks_a_question_of_its_own_once(planted):
    *_, loops, requests = planted
    sweep, asked = api.Sweep("planted"), {"ask": "Did it loop?", "key": "looped"}
    sweep.scan("lab/reader", **asked, limit=3).wait()
    sweep.scan("lab/reader", **asked).wait()
    sweep.scan("lab/reader", **asked, tasks="task-1").wait()
    assert len(requests) == 16
    answers = sweep.annotations()["looped"]
    assert {it.trial for it in answers if it.value == "yes"} == loops
    assert {(it.labelled_by, it.speaker, it.call) for it in answers} == {("lab/reader", "tool", 2)}
    report = sweep.report(metric="looped")
    assert sum(row.mean for row in report.leaderboard) == len(loops) / 8
    assert "The metric looped is model-labelled, by lab/reader." in report.warnings

    for mistake, message in (
        ({"ask": "Did it swear?", "key": "looped"}, "already holds"),
        ({"ask": "Did it swear?"}, "--as KEY"),
        ({"ask": "Good?", "key": "reward"}, "grader already gives"),
        ({"where": "lopped=yes"}, "Did you mean 'looped'"),
        ({"where": "looped"}, "KEY=VALUE"),
        ({"min_reward": 2}, "leave none"),
    ):
        with pytest.raises(api.BadInput, match=message):
            sweep.scan("lab/reader", **mistake)


def test_a_reader_that_takes_no_schema_is_asked_without_one(home, sweepyard):
    def refuses_schemas(request):
        return None if "response_format" in request else read(request)

    with chat_server(answer=refuses_schemas) as (url, requests):
        (home / "config.toml").write_text(CONFIG.format(url=url))
        planted_sweep(Archive.at(str(home / "archive")), tasks=1)
        answers = sweepyard.json("scan", "planted", "--with", "lab/reader", "--limit", 1)
    assert requests[0]["response_format"]["json_schema"]["schema"]["required"] == [
        "failure",
        "fair",
    ]
    assert [each["value"] for each in answers["failure"]] == ["wrong"]
