def test_a_replay_scores_the_same_on_the_recorded_replies(sweepyard):
    flags = ["-a", "baseline", "-m", "mock/solver", "-p", "starter", "-i", "fix-typo"]
    (first,) = sweepyard.json("run", *flags, "--name", "first")
    (again,) = sweepyard.json("replay", "first", "--name", "again")
    assert (again["sweep"], again["trial"], again["reward"]) == ("again", first["trial"], 1)
    assert again["usage"]["calls"] == first["usage"]["calls"]
    assert "replay_departed" not in again["flags"]
