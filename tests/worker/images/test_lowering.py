"""Dockerfiles as text, with no engine."""

import asyncio
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweepyard.worker.backend import Image
from sweepyard.worker.images.dockerfile import parse
from sweepyard.worker.images.lowering import Parents, lower
from sweepyard.worker.images.names import map_entry
from sweepyard.worker.images.platforms import canonical_platform


def lowered(text, target=None, **args):
    async def parent(name, platform):
        triggers = ("ADD $URL /x",) if name == "trap" else ()
        volumes = ("/data",) if name == "db" else ()
        return Image("", f"<{name}>", "", "", {"HOME": "/h"}, (), volumes, triggers=triggers)

    async def without_volumes(image):
        return replace(image, reference=f"{image.reference}-bare", volumes=())

    lowering = lower(parse(text, args, {}), args, target, Parents(parent, without_volumes))
    return asyncio.run(lowering).rstrip("\n").split("\n")


def test_every_image_that_a_build_uses_goes_through_the_map_and_no_other():
    text = """
        ARG V=1
        from a:$V as One
        FROM unused
        FROM one
        COPY --from=b x y
        COPY --from=0 x y
        RUN --mount=from=c,target=/m true
    """
    lines = "\n".join(lowered(text, V="2"))
    assert all(name in lines for name in ("<a:2>", "<b>", "<c>", "--from=stage-0"))
    assert "unused" not in lines
    assert lowered(text, target="ONE") == ["FROM <a:1> AS stage-0"]


def test_no_volume_is_declared_until_every_command_has_run():
    text = "FROM db AS a\nENV D=/x\nVOLUME $D\nFROM a\nENV D=/y\nRUN true"
    lines = lowered(text)
    assert lines[0] == "FROM <db>-bare AS stage-0"
    assert [line for line in lines if "VOLUME" in line] == lines[-1:] == ['VOLUME ["/data", "/x"]']


@pytest.mark.parametrize("text", ["FROM db\nCOPY a /data", "FROM a\nCOPY --from=db a b\nRUN true"])
def test_a_parent_is_not_copied_where_no_write_could_be_lost(text):
    assert "bare" not in "".join(lowered(text))


def test_lines_join_across_comments_and_blank_lines():
    text = 'FROM a\nRUN one \\\n# note\n\n  two \\  \n  \'x # y\'\nCMD ["a", "<<b"]'
    assert lowered(text)[1:] == ["RUN one   two   'x # y'", 'CMD ["a", "<<b"]']


def test_what_only_looks_like_a_here_document_is_left_alone():
    line = """RUN echo "<<EOF" $((1 << 2)) && cat <<<word"""
    assert lowered(f"FROM a\n{line}")[1:] == [line]


def test_a_mount_is_made_as_root_and_the_user_comes_back():
    lines = lowered("FROM a\nUSER app\nRUN --mount=type=cache,target=$HOME/.cache make")
    assert [line for line in lines if "USER" in line][1:] == ["USER 0", "USER app"] * 2
    assert "mkdir -p -m 777 /h/.cache" in lines[3]


@pytest.mark.parametrize(
    "lines", ['ADD "ht"tp://x/y /', "ENV U=http://x/y\nADD $U /", 'ADD ["http://x/y", "/"]']
)
def test_the_engine_is_never_asked_to_fetch_a_url(lines):
    assert not any(line.startswith("ADD") for line in lowered(f"FROM a\n{lines}"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("RUN true", "before the first FROM"),
        ("FROM a\nRUN <<EOF\ntrue", "has no end"),
        ("FROM a\nRUNN true", "not an instruction"),
        ("FROM a\nRUN --security=insecure true", "--security"),
        ("FROM a\nRUN --mount=type=secret,id=a,required true", "no secrets"),
        ("FROM a\nCOPY --parents a b", "--parents"),
        ("FROM a\nADD git@host:a.git /a", "RUN git clone"),
        ("FROM a\nONBUILD ADD http://x/y /", "ONBUILD"),
        ("FROM a\nONBUILD VOLUME /a", "would drop"),
        ("FROM a\nONBUILD RUN --network=host true", "ONBUILD"),
        ('FROM a\nRUN --"network"=host true', "not a flag"),
        ("FROM trap", "ONBUILD"),
        ("FROM a\n" * 101, "100 stages"),
        ("FROM a\nARG A=xx\n" + "ARG A=$A$A\n" * 40, "the limit"),
    ],
)
def test_what_cannot_be_built_confined_is_refused_by_name(text, said):
    with pytest.raises(ValueError, match=said):
        lowered(text)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=30))
def test_a_here_document_reaches_the_shell_exactly(body):
    _, line = lowered(f"FROM a\nRUN cat <<'THE_END'\n{body}\nTHE_END")
    printed = subprocess.check_output(["sh", "-c", line.removeprefix("RUN ")])
    assert printed.decode() == f"{body}\n"


@pytest.mark.parametrize(
    ("name", "mapped"),
    [
        *(("ubuntu", True), ("docker.io/library/ubuntu:latest", True)),
        *(("ubuntu:latest@sha256:00", True), ("ubuntu:24.04", False), ("acme/ubuntu", False)),
    ],
)
def test_the_image_map_knows_dockers_spellings(name, mapped):
    assert bool(map_entry(name, {"ubuntu:latest": "other"})) == mapped


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *(("linux/x86_64", "linux/amd64"), ("amd64", "linux/amd64")),
        *(("linux/arm64/v8", "linux/arm64"), ("Linux/aarch64", "linux/arm64"), ("linux", "")),
    ],
)
def test_a_platform_has_one_spelling(written, meant):
    assert canonical_platform(written) == meant
