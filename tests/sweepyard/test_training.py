"""Token ids through the command and the trainer's loop, on real sandboxes."""

import json
import threading

import pytest

import sweepyard as api
from tests.orchestrator.scheduler.planning.small_tasks import write_task
from tests.token_server import calling, sampled_in, token_server

SOLVES = calling("bash", command="touch /workspace/answer; echo 完成")


@pytest.fixture
def server(home):
    with token_server() as server:
        server.model = lambda request: SOLVES if len(request["messages"]) < 3 else {"content": "OK"}
        config = f'[providers.lab]\nbase_url = "{server.url}"\n'
        config += f'[providers.claudes]\napi = "anthropic"\nbase_url = "{server.url}"\n'
        (home / "config.toml").write_text(f'{config}[models."lab/m"]\ncontext_window = 9000\n')
        yield server


@pytest.fixture
def tasks(tmp_path):
    for name in ("one", "two"):
        write_task(tmp_path / "set" / name)
    return tmp_path / "set"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_sweep_with_tokens_is_pulled_as_rollouts(sweepyard, server, tasks, tmp_path):
    run = ("run", "-a", "baseline", "-m", "lab/m", "-p", tasks / "one", "--name", "s")
    (result,) = sweepyard.json(*run, "--tokens", "--max-tokens", 9000, "--policy-version", 7)
    assert api.Sweep("s").plan().conditions.limits.tokens == 9000
    pulled = sweepyard("pull", "s", "-o", tmp_path / "out", "--format", "tokens")
    assert "rollouts.jsonl has 1 sequence." in pulled.stdout
    (line,) = lines(tmp_path / "out/rollouts.jsonl")
    assert (line["trial"], line["task"], line["reward"]) == (result["trial"], "one", 1)
    assert line["policy_version"] == "7"
    assert (
        sampled_in(line) == "[bash {'command': 'touch /workspace/answer; echo 完成'}]<end>OK<end>"
    )
    (about,) = lines(tmp_path / "out/rollouts.index.jsonl")
    assert (about["sequences"], about["breaks"], about["inexact_calls"]) == (1, {}, {})


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("lab/m", "lab/m: The server gave no token ids"),
        ("mock/solver", "mock/solver gives no token ids"),
        ("openai/gpt-5", "openai/gpt-5 gives no token ids"),
        ("claudes/m", 'api = "openai-chat"'),
    ],
)
def test_a_server_without_ids_is_refused_before_the_sweep_starts(server, tasks, model, words):
    server.kind = "other"
    with pytest.raises(api.BadInput, match=words):
        api.launch(harnesses="baseline", models=model, tasks=tasks, tokens=True)
    assert api.sweeps() == []


def test_a_trainer_takes_whole_groups_and_cancels_stragglers(server, tasks, tmp_path):
    solves, released, checks = server.model, threading.Event(), 2

    def model(request):
        if len(server.requests) > checks + 4:  # The first group makes four calls.
            released.wait(120)
        return solves(request)

    server.model = model
    asked = {"harnesses": "baseline", "models": "lab/m", "tasks": tasks, "max_concurrent": 1}
    with api.rollout_pool(**asked) as pool:
        for bad, words in (([], "at least one"), ("on", "Did you mean"), (["one"] * 2, "2 times")):
            with pytest.raises(api.BadInput, match=words):
                pool.submit(bad, group_size=2, policy_version=0)
        batch = pool.submit(pool.tasks, group_size=2, policy_version=0)
        groups = batch.groups()
        first = next(groups)
        assert (first.task, [each.reward for each in first.rollouts]) == ("one", [1, 1])
        assert [len(each.sequences) for each in first.scored] == [1, 1]
        batch.cancel(after=0.01)
        (late,) = groups
        assert (late.task, [each.reward for each in late.rollouts]) == ("two", [None, None])
        assert late.scored == []

        released.set()
        (again,) = pool.submit("two", group_size=1, policy_version=1, served_as="m-1").groups()
        assert (again.policy_version, again.rollouts[0].reward) == ("1", 1)
        assert server.requests[-1]["model"] == "m-1"
        workers = {each.rollouts[0].result.provenance.worker for each in (first, again)}
        assert len(workers) == 1

        released.clear()
        left = pool.submit("one", group_size=1, policy_version=2)
    assert api.Sweep(left.name).wait().status().state == "cancelled"
    released.set()

    api.Sweep(batch.name).pull(tmp_path / "out", "tokens")
    assert [each["reward"] for each in lines(tmp_path / "out/rollouts.jsonl")] == [1, 1]


def test_a_batch_whose_model_is_refused_raises_and_gives_no_empty_groups(server, tasks):
    with api.rollout_pool(harnesses="baseline", models="lab/m", tasks=tasks) as pool:
        server.kind = "other"
        with pytest.raises(api.BadInput, match=r"is paused.*gave no token ids"):
            next(pool.submit("one", group_size=2, policy_version=0).groups())


def test_a_pool_takes_no_key_of_a_whole_sweep_and_text_gives_no_tokens(tasks, tmp_path):
    with pytest.raises(api.BadInput, match="no 'repeats'"), api.rollout_pool(repeats=4):
        pass
    with pytest.raises(api.BadInput, match="goes under `limits`"):
        api.launch(harnesses="nop", tasks=tasks, tokens=5000)
    with pytest.raises(api.BadInput, match="Run it again with --tokens"):
        api.launch(harnesses="nop", tasks=tasks).cancel().wait().pull(tmp_path / "out", "tokens")
