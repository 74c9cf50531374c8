"""Images that buildah builds in a pod."""

import uuid

import pytest

from sweepyard.orchestrator.spec.outcome import Fault, Outcome
from sweepyard.orchestrator.spec.task import ImageSource
from sweepyard.worker.backend import ImageRequest
from tests.cluster.namespaces import REPOSITORY
from tests.task_files import write_files
from tests.worker.web_server import web_server

SMALL = f"{REPOSITORY}:redis"


@pytest.fixture
def build(bench, tmp_path):
    async def build(dockerfile, opened=(), **source):
        write_files(folder := tmp_path / uuid.uuid4().hex, {"Dockerfile": dockerfile})
        request = ImageRequest(ImageSource(context=".", **source), folder, {}, "test", opened)
        return await bench.backend.image(request)

    return build


async def test_an_image_is_built_once_with_its_stages_owners_and_volumes(bench, build, tmp_path):
    parent = await build(f"FROM {SMALL}\nRUN mkdir /kept\nVOLUME /kept\nENTRYPOINT []")
    dockerfile = f"""FROM {SMALL} AS first
COPY --chmod=750 tool /
FROM {parent.reference}
COPY --from=first /tool /
RUN <<END
echo 42 > /kept/answer
chown 7:8 /tool
END
WORKDIR /workspace
"""
    files = {"environment/Dockerfile": dockerfile, "environment/tool": ""}
    task = bench.task(solution="cp /kept/answer .; stat -c '%a %u:%g' /tool", files=files)
    ran = await bench.run(task)
    assert ran.score == ("completed", 1), ran.attempt.error
    assert ran.text() == "750 7:8\n"
    assert len([*bench.store.keys("builds/")]) == 2


async def test_a_build_reaches_only_the_private_hosts_that_the_user_allows(build):
    with web_server() as server:
        probes = "; ".join(
            f"(: >/dev/tcp/{address}) 2>&- && echo reached $((n += 1)) || echo refused $((n += 1))"
            for address in (
                f"{server}/8000",
                f"{server}/8001",
                REPOSITORY.split("/")[0].replace(":", "/"),
            )
        )
        with pytest.raises(Fault, match="reached 1\nrefused 2\nrefused 3\n") as failure:
            await build(f'FROM {SMALL}\nRUN ["bash", "-c", "{probes}; false"]', [f"{server}:8000"])
    assert (failure.value.outcome, failure.value.transient) == (Outcome.SETUP_ERROR, False)


async def test_a_build_is_stopped_at_its_timeout(build):
    with pytest.raises(Fault, match="build_timeout_sec"):
        await build(f"FROM {SMALL}\nRUN sleep 600", build_timeout=20)


async def test_an_image_that_the_registry_lacks_is_named(bench):
    with pytest.raises(Fault, match=f"Cannot pull {REPOSITORY}:absent: Not Found"):
        await bench.backend.image(ImageRequest(ImageSource(reference=f"{REPOSITORY}:absent")))
