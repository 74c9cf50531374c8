"""An image's config, which an engine and a registry give as the same JSON."""

from collections.abc import Mapping
from typing import Any

from sweepyard.worker.backend import Image, ImageHealthcheck


def image_from(
    config: Mapping[str, Any],
    *,
    image_id: str,
    reference: str,
    platform: str,
    digests: tuple[str, ...] = (),
) -> Image:
    check = config.get("Healthcheck") or {}
    interval, timeout, start = (
        check.get(key, 0) / 1e9 for key in ("Interval", "Timeout", "StartPeriod")
    )
    return Image(
        id=image_id,
        reference=reference,
        user=config.get("User") or "",
        workdir=config.get("WorkingDir") or "",
        env=dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
        entrypoint=tuple(config.get("Entrypoint") or ()),
        volumes=tuple(config.get("Volumes") or ()),
        command=tuple(config.get("Cmd") or ()),
        healthcheck=ImageHealthcheck(
            tuple(check.get("Test") or ()), interval, timeout, start, check.get("Retries", 0)
        ),
        triggers=tuple(config.get("OnBuild") or ()),
        platform=platform,
        digests=digests,
    )
