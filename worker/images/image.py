"""An image that the engine holds."""

from dataclasses import dataclass, field
from typing import Any

import docker
from docker.errors import ImageNotFound

BASE = "sweepyard-base"
"""In a task, this name means the image that is built from images/base."""
BUILT = "sweepyard.built"
"""A label on every layer that we build, by which untagged ones can be found."""


@dataclass(frozen=True)
class Image:
    id: str
    reference: str
    """A name that means this image on every worker: a registry's digest, or our own tag."""
    user: str
    workdir: str
    """Like `user`, empty when the image sets none."""
    env: dict[str, str]
    entrypoint: tuple[str, ...]
    volumes: tuple[str, ...]
    command: tuple[str, ...] = ()
    healthcheck: dict[str, Any] = field(default_factory=dict)
    """As the engine gives it."""
    triggers: tuple[str, ...] = ()
    """Its ONBUILD instructions."""
    platform: str = ""
    digests: tuple[str, ...] = ()
    """Its names in registries."""
    mapped: dict[str, str] = field(default_factory=dict)
    """The entries of the image map that went into it."""


def find(api: docker.APIClient, reference: str) -> Image | None:
    try:
        found = api.inspect_image(reference)  # type: ignore[no-untyped-call]
    except ImageNotFound:
        return None
    config = found["Config"] or {}
    return Image(
        id=found["Id"],
        reference=reference,
        user=config.get("User") or "",
        workdir=config.get("WorkingDir") or "",
        env=dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
        entrypoint=tuple(config.get("Entrypoint") or ()),
        volumes=tuple(config.get("Volumes") or ()),
        command=tuple(config.get("Cmd") or ()),
        healthcheck=config.get("Healthcheck") or {},
        triggers=tuple(config.get("OnBuild") or ()),
        platform=f"{found['Os']}/{found['Architecture']}",
        digests=tuple(found.get("RepoDigests") or ()),
    )
