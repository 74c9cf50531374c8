"""The cluster's registry, and the images that are put into it from Docker beforehand."""

import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from sweepyard.worker.images.resolver import bundled_tag
from sweepyard.worker.kubernetes.images import tag_of
from sweepyard.worker.kubernetes.preflight import POD_IMAGE_TAG
from sweepyard.worker.kubernetes.registry import Layer, Registries
from tests.servers import running
from tests.waiting import free_port

_PAUSE = ["/bin/sleep", "infinity"]
_REDIS = {"Entrypoint": ["redis-server"], "WorkingDir": "/data", "User": ""}


def registry_command(folder, address):
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    quiet = {"level": "error", "accesslog": {"disabled": True}}
    config = {"version": "0.1", "log": quiet, "storage": storage, "http": {"addr": address}}
    (path := folder / "registry.json").write_text(json.dumps(config))
    return ["docker-registry", "serve", path]


def fill_registry(folder):
    """Outside the namespaces, where Docker is. deploy/setup.sh has built the images."""
    port = free_port()
    with running(registry_command(folder, f"127.0.0.1:{port}"), port, stderr=subprocess.DEVNULL):
        registries = Registries(f"http://127.0.0.1:{port}/sweepyard")
        pod = copy_image(registries, "sweepyard-cluster-pod", POD_IMAGE_TAG)
        registries.put("pause", pod.config | {"config": {"Entrypoint": _PAUSE}}, pod.layers)
        copy_image(registries, "sweepyard-cluster-worker", "worker")
        copy_image(registries, "sweepyard-cluster-redis", "redis", **_REDIS)
        base = bundled_tag("base", pod.image.platform, {})
        copy_image(registries, "sweepyard-base", tag_of(base))


def copy_image(registries, name, tag, **changes):
    """Uncompressed, which is quickest."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["docker", "save", "--output", (saved := Path(folder, "tar")), f"{name}:latest"],
            check=True,
        )
        with tarfile.open(saved) as tar:
            (manifest,) = json.load(tar.extractfile("manifest.json"))
            config, layers = json.load(tar.extractfile(manifest["Config"])), []
            for path, diff_id in zip(manifest["Layers"], config["rootfs"]["diff_ids"], strict=True):
                with tempfile.TemporaryFile() as layer:
                    shutil.copyfileobj(tar.extractfile(path), layer, 1 << 20)
                    digest, size = registries.upload(layer)
                kind = "tar" if digest == diff_id else "gzip"
                layers.append(Layer(registries.own, digest, size, kind, diff_id))
    return registries.put(tag, config | {"config": config["config"] | changes}, layers)
