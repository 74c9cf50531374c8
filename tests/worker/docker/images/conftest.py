import uuid
from contextlib import suppress

import pytest
from docker.errors import NotFound

from sweepyard.orchestrator.spec.task import ImageSource
from sweepyard.worker.backend import ImageRequest
from tests.task_files import write_files


@pytest.fixture
def forget(bench):
    """Removes an image under all its names, as if this were another worker's engine."""
    api = bench.backend.engine.api

    def remove(image):
        with suppress(NotFound):
            if image.local_id not in ("", image.id):
                api.remove_image(image.local_id, force=True)
            api.remove_image(image.id, force=True)

    return remove


@pytest.fixture
def build(bench, tmp_path, forget):
    """Builds a Dockerfile as a task's, with a last line that no other test's image has."""
    built = []

    async def build(dockerfile, files=None, image_map=None, opened=(), **source):
        folder = tmp_path / uuid.uuid4().hex
        text = f"{dockerfile}\nLABEL test={folder.name}\n"
        write_files(folder, {"Dockerfile": text} | (files or {}))
        source = ImageSource(context=".", **source)
        request = ImageRequest(source, folder, image_map or {}, "test", opened)
        built.append(await bench.backend.image(request))
        return built[-1]

    yield build
    for image in built:
        forget(image)
