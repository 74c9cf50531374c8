from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.annotations import Annotation, Annotations
from sweepyard.orchestrator.archive.store import open_store


def test_the_latest_value_stands_with_a_cache_that_is_stale_or_damaged(tmp_path):
    def values():
        return {each.trial: each.value for each in Annotations(store, "s").read()["key"]}

    store = open_store(str(tmp_path))
    writer = Annotations(store, "s")
    for trial in "abc":
        writer.add("key", [Annotation(trial=trial, attempt="1", value="old")])
    writer.cache()
    for trial, value in (("a", "new"), ("b", None)):
        writer.add("key", [Annotation(trial=trial, attempt="1", value=value)])
    assert values() == {"a": "new", "c": "old"}
    store.write(layout.annotation_cache("s"), b"{")
    assert values() == {"a": "new", "c": "old"}
