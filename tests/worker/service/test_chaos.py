from benchmarks.chaos import faults
from benchmarks.chaos.ordeal import Ordeal
from benchmarks.chaos.rig import running_rig

BRIEF = {
    faults.worker_killed: ("worker", 0, 0),
    faults.worker_killed_with_its_disk: ("worker", 0, 0),
    faults.worker_cut_off: ("worker", 2, 2),
    faults.worker_frozen: ("worker", 2, 2),
    faults.redis_emptied: ("redis", 0, 0),
    faults.s3_down: ("s3", 2, 2),
}


def test_a_short_chaos_loses_no_trial_changes_no_result_and_leaves_no_container(tmp_path):
    with running_rig(tmp_path, engine=None) as rig:
        ordeal = Ordeal(rig, tmp_path, trials=60, seed=1)
        findings = ordeal.run(BRIEF, 1, "sweepyard-base", time_a_kill=False)
    assert findings.passed, findings
    assert findings.trials == 60
