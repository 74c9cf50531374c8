import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.formats.user_files import (
    MAX_BYTES,
    parse_document,
    read_user_file,
    validate,
)
from sweepyard.orchestrator.spec.sweep import Sweep, seconds

TIDY = "harnesses: [{use: codex}]\nnetwork: none\nlimits: {timeout: 300, cost_usd: 2}\n"


def sweep(text):
    return validate(Sweep, parse_document(text, "yaml", "sweep.yaml"), "sweep.yaml")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "\ufeff" + TIDY.replace("\n", "\r\n")),
        ("a.yml", "Harnesses: codex\nNETWORK: None\nlimits: {Timeout: 5m, cost-usd: $2}\nmodels:"),
        (
            "a.json",
            '{"harnesses":"codex","network":"none","limits":{"timeout":"300","cost_usd":2}}',
        ),
        ("a.TOML", 'harnesses = "codex"\nnetwork = "none"\n[limits]\ntimeout = 300\ncost_usd = 2'),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_user_file(tmp_path / name, Sweep) == sweep(TIDY)


def test_text_stays_as_typed_and_parameters_get_their_types():
    read = sweep(
        "harnesses: {use: a, label: 1.10, env: {COLOUR: no, MASK: 022}}\n"
        "models: {use: a/b, params: {top_p: 1e-1, n: 2, seed: '7', store: False, stop: [no]}}"
    )
    assert read.harnesses[0].label == "1.10"
    assert read.harnesses[0].env == {"COLOUR": "no", "MASK": "022"}
    assert read.models[0].model_dump_json(include={"params"}) == (
        '{"params":{"top_p":0.1,"n":2,"seed":"7","store":false,"stop":["no"]}}'
    )


def test_an_entry_can_be_merged_from_another():
    read = sweep("harnesses:\n- &first {use: a, label: one, args: -v}\n- {<<: *first, label: two}")
    assert [(each.label, each.args) for each in read.harnesses] == [
        ("one", ("-v",)),
        ("two", ("-v",)),
    ]


def test_every_problem_is_reported_at_once_by_key():
    with pytest.raises(BadInput) as raised:
        sweep("repeat: 3\nharnesses: [a, {lable: b}]\nlimits: {timeout: soon}")
    assert str(raised.value).splitlines() == [
        "sweep.yaml: Unknown key 'repeat'. Did you mean 'repeats'?",
        "sweep.yaml: harnesses[1]: Unknown key 'lable'. Did you mean 'label'?",
        "sweep.yaml: harnesses[1].use: This key is required.",
        "sweep.yaml: limits.timeout: 'soon' is not a duration. Write 300, 90s, 5m or 1h30m.",
    ]


def laughs(line):
    return "k0: &k0 {a: b}\n" + "".join(line.format(n=n, less=n - 1) for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("budget: 1\nbudget: 100", "'budget' is given twice .line 2"),
        ("budget: 1\nBudget: 100", "'budget' is given twice"),
        ("budget: .nan", "budget"),
        ("budget: inf", "finite"),
        ("budget: 1,5", "budget"),
        ("repeats: 2.5", "repeats"),
        ("repeats: true", "repeats"),
        ("name: ../elsewhere", "cannot name a sweep"),
        ("allow_hosts: https://example.com/", "is not a host"),
        ("network: none\nallow_hosts: example.com", "allows no host"),
        ("", "must hold keys"),
        ("- a", "must hold keys"),
        ("a: [", "not valid YAML"),
        ("a: !!python/name:os.system", "not valid YAML"),
        ("a: &a [*a]", "nested"),
        pytest.param("a: " + "[" * 5000, "nest", id="deep"),
        pytest.param(laughs("k{n}: &k{n} [*k{less}, *k{less}]\n"), "values", id="aliases"),
        pytest.param(laughs("k{n}: &k{n} {{<<: [*k{less}, *k{less}]}}\n"), "k29", id="merges"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        sweep(text)


@given(st.text(), st.sampled_from([None, "\t"]))
@example("\N{WOMAN} \\ud83d\\udc69", None)
def test_any_text_comes_back_from_json_as_python_writes_it(text, indent):
    written = json.dumps({"key": [text]}, indent=indent)
    assert parse_document(written, "yaml", "a.json") == {"key": [text]}


def test_a_broken_json_file_is_called_json():
    with pytest.raises(BadInput, match=r"a\.json is not valid JSON: .*\(line 3\)$"):
        parse_document('{\n\t"a": 1\n\t"b": 2}', "yaml", "a.json")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"#" * (MAX_BYTES + 1), "larger"), (TIDY.encode("utf-16"), "UTF-8")],
    ids=["large", "utf-16"],
)
def test_a_file_that_is_not_small_utf8_text_is_refused(tmp_path, content, cause):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(BadInput, match=cause):
        read_user_file(tmp_path / "a.yaml", Sweep)


@given(st.integers(0, 99), st.integers(0, 99), st.sampled_from(["{}h{}m", "{} Hours {} min"]))
def test_a_duration_adds_its_parts(hours, minutes, form):
    assert seconds(form.format(hours, minutes)) == 3600 * hours + 60 * minutes


_KEYS = st.sampled_from([*Sweep.model_fields, "use", "params", "timeout", "env"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
)


@given(st.dictionaries(_KEYS, _VALUES, max_size=3))
def test_any_document_is_a_sweep_that_reads_back_or_bad_input(document):
    with suppress(BadInput):
        read = validate(Sweep, document, "sweep.yaml")
        assert sweep(read.model_dump_json()) == read
