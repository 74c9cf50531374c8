"""Images that are put together in the registry, with no build. Everything here blocks."""

import gzip
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from sweepyard.worker.kubernetes.registry import Layer, Registries, StoredImage, digest_of


def new_layer(registries: Registries, fill: Callable[[tarfile.TarFile], object]) -> Layer:
    with tempfile.TemporaryFile() as packed:
        with (
            gzip.GzipFile("", "wb", 1, packed, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w|") as tar,
        ):
            fill(tar)
        packed.seek(0)
        with gzip.open(packed) as plain:
            diff_id = digest_of(plain)
        return Layer(registries.own, *registries.upload(packed), "gzip", diff_id)


def extended(
    registries: Registries,
    tag: str,
    parent: StoredImage,
    layers: Sequence[Layer],
    env: Mapping[str, str] | None = None,
) -> StoredImage:
    about = dict(parent.config.get("config") or {})
    about["Env"] = [*(about.get("Env") or ()), *map("=".join, (env or {}).items())]
    changes: dict[str, object] = {"config": about}
    if history := parent.config.get("history"):  # Builders match it against the layers.
        changes["history"] = [*history, *({"created": history[-1].get("created")} for _ in layers)]
    return registries.put(tag, parent.config | changes, [*parent.layers, *layers])


def copy_folder(source: IO[bytes], target: tarfile.TarFile, folder: str) -> None:
    """Copies a tar file of one folder under another name. Raises ValueError if it holds more."""
    with tarfile.open(fileobj=source, mode="r|") as tar:
        top = ""
        for member in tar:
            top = top or member.name
            content = tar.extractfile(member) if member.isfile() else None
            member.name = _moved(member.name, top, folder)
            if member.islnk():
                member.linkname = _moved(member.linkname, top, folder)
            member.pax_headers = {}
            target.addfile(member, content)


def _moved(name: str, top: str, folder: str) -> str:
    if not f"{name}/".startswith(f"{top}/") or ".." in name.split("/"):
        raise ValueError(f"{name!r:.200} lies outside the bundle.")
    return folder + name.removeprefix(top)
