"""A copy of an image that declares no volume, to build on.

A classic builder mounts a parent's volumes in each step, and drops what is written to them. No
instruction takes a volume back, so the image is saved, and loaded with another config. The copy
shares the image's layers.
"""

import io
import json
import tarfile
import tempfile

from sweepyard.orchestrator.units import MB
from sweepyard.worker.docker.engine import Engine
from sweepyard.worker.docker.images.store import load_tar
from sweepyard.worker.images.context import add_file

_MANIFEST, _CONFIG = "manifest.json", "without-volumes.json"
# An engine that finds one of these would load the image as it was.
_INDEXES = (_MANIFEST, "index.json", "oci-layout", "repositories")
_LARGEST_CONFIG = 4 * MB


def copy_without(engine: Engine, image_id: str, tag: str) -> None:
    saved = engine.request("GET", f"/images/{image_id}/get", stream=True)
    with saved, tempfile.TemporaryFile() as changed:
        saved.raise_for_status()
        with (
            tarfile.open(fileobj=saved.raw, mode="r|") as old,
            tarfile.open(fileobj=changed, mode="w") as new,
        ):
            small = _copy_layers(old, new)
            manifest = json.loads(small[_MANIFEST])[0]
            config = json.loads(small[manifest["Config"]])
            del config["config"]["Volumes"]
            manifest = {"Config": _CONFIG, "RepoTags": [tag], "Layers": manifest["Layers"]}
            add_file(new, _CONFIG, json.dumps(config).encode())
            add_file(new, _MANIFEST, json.dumps([manifest]).encode())
        changed.seek(0)
        load_tar(engine.api, changed, tag)


def _copy_layers(old: tarfile.TarFile, new: tarfile.TarFile) -> dict[str, bytes]:
    """Returns the small files, since only the manifest, which comes late, names the config."""
    small = {}
    for member in old:
        file = old.extractfile(member) if member.isfile() else None
        if file and member.size <= _LARGEST_CONFIG:
            small[member.name] = file.read()
            file = io.BytesIO(small[member.name])
        if member.name not in _INDEXES:
            new.addfile(member, file)
    return small
