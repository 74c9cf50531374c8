"""A copy of an image that declares no volume, to build on.

A classic builder mounts a parent's volumes in each step, and drops what is written to them. No
instruction takes a volume back, so the image is saved, and loaded with another config. The copy
shares the image's layers.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import docker

from sweepyard.worker.docker.images.store import load_tar
from sweepyard.worker.images.context import add_file

_MANIFEST, _CONFIG = "manifest.json", "without-volumes.json"
# An engine that finds one of these would load the image as it was.
_OTHER_INDEXES = ("index.json", "oci-layout", "repositories")


def copy_without(api: docker.APIClient, image_id: str, tag: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        saved, changed = Path(scratch, "saved"), Path(scratch, "changed")
        with saved.open("wb") as file:
            file.writelines(api.get_image(image_id))
        with tarfile.open(saved) as old, tarfile.open(changed, "w") as new:
            manifest = json.loads(_read(old, _MANIFEST))[0]
            config = json.loads(_read(old, manifest["Config"]))
            del config["config"]["Volumes"]
            manifest |= {"Config": _CONFIG, "RepoTags": [tag]}
            manifest.pop("Parent", None)
            add_file(new, _CONFIG, json.dumps(config).encode())
            add_file(new, _MANIFEST, json.dumps([manifest]).encode())
            for member in old:
                if member.name not in (_MANIFEST, *_OTHER_INDEXES):
                    new.addfile(member, old.extractfile(member) if member.isfile() else None)
        saved.unlink()
        with changed.open("rb") as file:
            load_tar(api, file, tag)


def _read(tar: tarfile.TarFile, name: str) -> bytes:
    file = tar.extractfile(name)
    return file.read() if file else b""
