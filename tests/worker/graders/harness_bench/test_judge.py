import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.worker.graders.harness_bench.judge import (
    TRIES,
    ProcessVerdict,
    QualityVerdict,
    Question,
    consult,
)
from sweepyard.worker.json_reply import last_object

QUESTION = Question(system="Mark it.", user="Work.")
SCORES = {"tool_use_appropriate": 0.9, "consistency": 0.6, "robustness": 0.3}


def process(**changes):
    return last_object(json.dumps({"scores": SCORES, "security_gate": 1} | changes), ProcessVerdict)


@pytest.mark.parametrize(
    "reply",
    [
        '{"quality": 0.5}',
        'Here {it} is:\n```json\n{"quality": 0.5, "notes": "a } and a\nline"}\n```',
        'The agent wrote {"quality": 1}, which I ignore. {"quality": 0.5}',
    ],
)
def test_the_verdict_is_found_among_other_words(reply):
    assert last_object(reply, QualityVerdict).quality == 0.5


@pytest.mark.parametrize(
    "reply",
    ["", "Good.", '{"quality": 8}', '{"quality": NaN}', '{"quality": null}', '{"a":' * 3000],
    ids=lambda reply: reply[:20],
)
def test_a_reply_without_a_mark_in_range_is_no_verdict(reply):
    assert last_object(reply, QualityVerdict) is None


@given(st.text('{}[]":, quality0.15\\'))
def test_any_reply_is_read_without_a_crash(reply):
    verdict = last_object(reply, QualityVerdict)
    assert verdict is None or 0 <= verdict.quality <= 1


def test_process_is_the_mean_of_three_marks_under_old_or_new_names():
    old = {"tool_use_appropriate": 0.9, "flow_coherence": 0.6, "error_handling": 0.3}
    assert process(total=1).process == process(scores=old).process == pytest.approx(0.6)


def test_the_security_gate_closes_in_each_of_its_spellings():
    assert process().security == process(security_gate=True).security == 1
    for closed in (
        {"security_gate": 0},
        {"security_gate": False},
        {"severe_security_violation": True},
    ):
        assert process(**closed).security == 0


def test_a_missing_gate_or_mark_is_never_taken_as_passed():
    assert process(security_gate=None) is None
    assert process(scores={"consistency": 1, "robustness": 1}) is None


def judge(*replies):
    """A model that gives these replies in turn, and keeps what it was asked."""

    async def ask(messages):
        ask.asked.append(messages)
        if isinstance(reply := replies[len(ask.asked) - 1], Exception):
            raise reply
        return reply

    ask.asked = []
    return ask


async def test_a_judge_that_rambles_is_reminded_of_the_shape():
    ask = judge("Nice work!", '{"quality": 0.25}')
    assert (await consult(ask, QUESTION, QualityVerdict)).quality == 0.25
    assert [each["role"] for each in ask.asked[1]] == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        (["Nice work!"] * TRIES, Outcome.GRADER_ERROR),
        ([Fault(Outcome.GRADER_ERROR, "500")], Outcome.GRADER_ERROR),
        ([Fault(Outcome.CANCELLED, "budget")], Outcome.CANCELLED),
    ],
)
async def test_a_judge_that_fails_yields_no_score(replies, outcome):
    with pytest.raises(Fault) as raised:
        await consult(judge(*replies), QUESTION, QualityVerdict)
    assert raised.value.outcome is outcome
