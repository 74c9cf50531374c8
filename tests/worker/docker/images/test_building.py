"""Real builds, on a sandbox's network."""

import hashlib
import subprocess
import uuid
from functools import partial

import psutil
import pytest

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import ImageSource
from sweepyard.worker.backend import ImageRequest
from sweepyard.worker.images import names
from tests.task_files import write_files
from tests.waiting import wait_until
from tests.worker.trials import open_bench


def docker(*args):
    return subprocess.run(["docker", *args], capture_output=True, text=True).stdout.strip()


def run(image, script):
    return docker("run", "--rm", "--network=none", image.id, "sh", "-c", script)


async def test_what_needs_buildkit_builds(build):
    dockerfile = r"""# syntax=docker/dockerfile:1
ARG BASE=sweepyard-base
FROM absent/unused AS unused
FROM --platform=$BUILDPLATFORM ${BASE}
ARG TARGETOS WHO='it is $5'
COPY --link --chmod=750 tool.sh /out/
COPY <<EOF /out/text
# $WHO on $TARGETOS, \$LITERAL
EOF
RUN <<-"SCRIPT"
	#!/usr/bin/env python3
	open("/out/python", "w").write('a\\b 100%\n')
	SCRIPT
RUN --mount=type=secret,id=x --mount=source=data,target=/out/text cat <<EOF > /out/bound
$(cat /out/text/a) $WHO
EOF
"""
    image = await build(dockerfile, {"tool.sh": "", "data/a": "from the context"})
    assert run(image, "cd /out; ls; stat -c %a tool.sh; cat text python bound").splitlines() == [
        *("bound", "python", "text", "tool.sh", "750"),
        *("# it is $5 on linux, $LITERAL", "a\\b 100%", "from the context it is $5"),
    ]


async def test_owners_volumes_and_arguments_are_as_buildkit_has_them(build):
    dockerfile = """
        FROM sweepyard-base AS first
        ARG WORD=kept
        FROM first
        USER nobody
        WORKDIR /usr
        WORKDIR /new
        VOLUME /new
        RUN echo $WORD > file
    """
    image = await build(dockerfile)
    assert run(image, "stat -c %U /usr /new; cat file").split() == ["root", "nobody", "kept"]


async def test_what_is_written_below_a_parents_volume_is_kept(build):
    only_a_shell = """
        FROM sweepyard-base AS debian
        RUN mkdir -p /r/a "/r/b c" && touch /r/a/0 \\
         && cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') /r
        FROM scratch
        COPY --from=debian /r /
        VOLUME /a
        CMD ["own"]
    """
    dockerfile = f"""
        FROM {(await build(only_a_shell)).reference} AS first
        RUN > /a/1
        VOLUME "/b c"
        FROM first
        RUN > /a/2 > "/b c/3"
    """
    image = await build(dockerfile)
    assert run(image, "echo /a/* /b?c/*") == "/a/0 /a/1 /a/2 /b c/3"
    assert (sorted(image.volumes), image.command) == (["/a", "/b c"], ("own",))


async def test_the_context_is_the_tasks_own_less_what_it_ignores(build):
    files = {".dockerignore": "*.log\n!keep.log\n", "a.log": "", "keep.log": "", "a b": ""}
    dockerfile = 'FROM debian:12\nCOPY . /all\nCOPY ["a b", "/all/c d"]\nCOPY *.log no* /tmp'
    image = await build(dockerfile, files, {"docker.io/library/debian:12": "sweepyard-base"})
    assert run(image, "ls -A /all").splitlines() == ["Dockerfile", "a b", "c d", "keep.log"]
    assert image.mapped == {"docker.io/library/debian:12": "sweepyard-base"}


async def test_a_failed_build_says_why_and_has_seen_no_secret(build, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    with pytest.raises(Fault, match="saw nothing") as failure:
        await build("FROM sweepyard-base\nARG SECRET\nRUN echo saw ${SECRET:-nothing}; false")
    assert (failure.value.outcome, failure.value.transient) == (Outcome.SETUP_ERROR, False)


async def test_a_build_is_stopped_at_its_timeout(build, tmp_path):
    command = f"sleep 600; : {tmp_path}"
    with pytest.raises(Fault, match="build_timeout_sec"):
        await build(f"FROM sweepyard-base\nRUN {command}", build_timeout=1.5)
    wait_until(lambda: command not in docker("ps", "--no-trunc"))
    processes = partial(psutil.process_iter, ["cmdline"])
    wait_until(lambda: all(command not in (each.info["cmdline"] or ()) for each in processes()))


async def test_a_build_cannot_take_all_of_the_machines_memory(bench, build):
    limit = "cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes"
    image = await build(f"FROM sweepyard-base\nRUN ({limit}) > /limit")
    total = bench.backend.engine.info["MemTotal"]
    assert int(run(image, "cat /limit")) == pytest.approx(max(8 << 30, total / 2), abs=1 << 16)


async def build_under(tmp_path, command, **ceilings):
    dockerfile = f"FROM sweepyard-base\nUSER 54321\nRUN {command} # {uuid.uuid4()}"
    write_files(tmp_path / "context", {"Dockerfile": dockerfile})
    async with open_bench(tmp_path, **ceilings) as bench:
        source = ImageSource(context="context", build_timeout=120)
        await bench.backend.image(ImageRequest(source, tmp_path))


async def test_a_build_cannot_start_processes_without_end(tmp_path):
    with pytest.raises(Fault, match="Cannot fork"):
        await build_under(
            tmp_path, "for n in $(seq 1000); do sleep 600 & sleep .1; done", processes=2
        )


async def test_a_build_cannot_fill_the_disk(tmp_path):
    files = "for n in $(seq 100); do fallocate -l 10M /tmp/$n; sleep .2; done; false"
    with pytest.raises(Fault, match="wrote more than 20 MB") as failure:
        await build_under(tmp_path, files, storage_mb=5)
    assert failure.value.outcome == Outcome.SETUP_ERROR


async def test_what_a_failed_build_leaves_is_ours_to_evict(bench, build):
    label = f"test-{uuid.uuid4().hex}"
    stages = f"FROM scratch AS a\nCOPY a /\nLABEL {label}=a\nFROM scratch\nCOPY --from=a a /b"
    with pytest.raises(Fault, match="missing"):
        await build(f"{stages}\nLABEL {label}=b\nCOPY missing /", {"a": label})
    api = bench.backend.engine.api
    left = api.images(filters={"label": label})
    assert [len(names.ours(each["Id"], each["RepoTags"])) for each in left] == [1, 1]
    for each in left:
        api.remove_image(each["RepoTags"][0])
    assert api.images(all=True, filters={"label": label}) == []


@pytest.fixture
async def server(bench):
    """The address of a web server in a container, and so a private one."""
    image = await bench.backend.base_image()
    serve = "echo hello > file; exec python3 -um http.server 8000"
    container = docker("run", "--detach", "--rm", image.id, "sh", "-c", serve)
    wait_until(lambda: "Serving" in docker("logs", container))
    yield docker(
        "inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", container
    )
    docker("rm", "--force", container)


@pytest.mark.parametrize("line", ["RUN curl -sSf $URL", "ADD $URL /file"])
async def test_a_build_cannot_reach_a_private_address(build, server, line):
    with pytest.raises(Fault, match=r"curl: \(7\)"):
        await build(f"FROM sweepyard-base\nARG URL=http://{server}:8000/file\n{line}")


async def test_a_build_reaches_a_private_host_that_the_user_allows(build, server):
    checksum = hashlib.sha256(b"hello\n").hexdigest()
    line = f"ADD --checksum=sha256:{checksum} http://{server}:8000/file?x=1 /got/"
    image = await build(f"FROM sweepyard-base\n{line}", opened=[f"{server}:8000"])
    assert run(image, "cat /got/file") == "hello"
