import json

from hypothesis import given
from hypothesis import strategies as st

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.frame import sweep_frame
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.settings import load_settings
from sweepyard.orchestrator.web.addresses import Address
from sweepyard.orchestrator.web.dashboard import Dashboard
from sweepyard.orchestrator.web.search_index import SearchIndex, words_in
from tests.orchestrator.archive.records import finish
from tests.orchestrator.transcripts.planted_sweep import conversation, runs
from tests.orchestrator.web.serving import serving
from tests.synthetic_archive import synthetic_plan
from tests.waiting import wait_until

TEXTS = ['Segfault in "libfoo_2.so"\n\tat naïve Ünï 0x7F', "all 12 tests passed", "", "x"]


def stocked(home):
    archive = Archive.at(str(home / "archive"))
    archive.save_plan(plan := synthetic_plan(tasks=len(TEXTS) + 1))
    for number, text in enumerate(TEXTS):
        log = {layout.GRADER_LOG: b"AssertionError" * (number == 1)}
        finish(archive, plan, number, calls=conversation(runs(text)), files=log)
    return SearchIndex(archive.store, load_settings().cache), sweep_frame(archive, plan)[:-1]


def test_it_rules_out_only_what_it_has_read_and_never_a_match(home):
    index, trials = stocked(home)
    assert index.candidates(trials, {b"segfault"}) == [0, 1, 2, 3]
    index.add(trials[:3], lambda: None)
    assert index.candidates(trials, {b"segfault"}) == [0, 3]
    assert index.candidates(trials, {b"assertionerror", b"passed"}) == [1, 3]

    @given(st.integers(0, len(TEXTS[0])), st.integers(0, 20))
    def any_stretch_is_found(start, length):
        assert 0 in index.candidates(trials, words_in(TEXTS[0][start : start + length].encode()))

    any_stretch_is_found()


def test_a_search_gives_the_same_with_an_index_a_damaged_one_and_none(home):
    def search():
        page = Dashboard(load_settings()).read(Address("search", (("q", "gfault LIBFOO"),)), "json")
        return json.loads(page)["transcripts"]

    index, trials = stocked(home)
    assert len(hits := search()) == 1
    index.add(trials, lambda: None)
    assert search() == hits
    [file] = home.rglob("*.sqlite")
    file.write_bytes(b"damaged" * 1000)
    assert search() == hits


def test_a_server_indexes_what_is_there_and_what_ends_later(home):
    index, trials = stocked(home)
    archive = Archive.at(str(home / "archive"))
    with serving(home) as server:
        wait_until(lambda: index.candidates(trials, {b"segfault"}) == [0])
        finish(
            archive, plan := archive.plan("synthetic"), len(TEXTS), calls=conversation(runs("ls"))
        )
        wait_until(lambda: server.json("/sweeps/synthetic.json")["progress"]["status"] == "done")
        wait_until(lambda: index.candidates(sweep_frame(archive, plan), {b"segfault"}) == [0])
