from benchmarks.synthetic_archive import synthetic_sweep
from orchestrator.archive import layout
from orchestrator.archive.sweeps import Archive, SweepState
from orchestrator.web.snapshot import Watcher


def test_a_sealed_sweep_is_read_once_and_a_new_or_changed_one_is_noticed(s3_archive):
    archive = Archive.at(s3_archive)
    synthetic_sweep(archive, "old", detailed=0)
    watcher = Watcher(archive)
    first = watcher.latest()
    assert watcher.latest(certain=True) is first

    synthetic_sweep(archive, "new", detailed=0)
    assert watcher.latest(certain=True).sweeps["old"] is first.sweeps["old"]
    archive.set_state("new", SweepState(status="paused"))
    assert watcher.latest(certain=True).sweeps["new"].status == "paused"


def test_a_damaged_sweep_does_not_hide_the_others(tmp_path):
    archive = Archive.at(str(tmp_path))
    synthetic_sweep(archive, "sound", detailed=0)
    archive.store.write(layout.plan("damaged"), b"{")
    snapshot = Watcher(archive).latest()
    assert list(snapshot.sweeps) == ["sound"]
    assert "sweeps/damaged/plan.json" in snapshot.unreadable[0]
