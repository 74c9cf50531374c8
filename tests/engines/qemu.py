"""Runs tests/engines/emulated.py, with qemu registered for as long as that takes.

    python -m tests.engines.qemu [PYTEST ARGUMENTS]

It needs root, and an x86-64 machine. The first run builds the arm64 base image, which is slow.
"""

import hashlib
import json
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

PACKAGE = Path(".tools/qemu").resolve()
STAND_IN = "sweepyard-debian:bookworm"


@contextmanager
def emulating_arm64():
    """An emulator that the machine has already is left alone."""
    with ExitStack() as undo:
        binfmt = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        subprocess.run(["mount", "-t", "binfmt_misc", "binfmt_misc", binfmt], check=True)
        undo.callback(subprocess.run, ["umount", binfmt], check=True)
        if not (entry := binfmt / "qemu-aarch64").exists():
            rule = (PACKAGE / "usr/lib/binfmt.d/qemu-aarch64.conf").read_text()
            (binfmt / "register").write_text(rule.replace(":/usr/", f":{PACKAGE}/usr/"))
            undo.callback(entry.write_text, "-1")
        yield


def import_stand_in():
    """On a machine that needs one for its own processor, since it reaches no registry."""
    listed = subprocess.check_output(["docker", "images", "--format", "{{.Repository}}:{{.Tag}}"])
    if {STAND_IN, f"{STAND_IN}-arm64"} & set(listed.decode().split()) != {STAND_IN}:
        return
    with tempfile.TemporaryDirectory() as scratch:
        make = ["mmdebstrap", "--quiet", "--skip=check/qemu", "--arch=arm64", "--variant=apt"]
        subprocess.run([*make, "bookworm", f"{scratch}/layer.tar"], check=True)
        load_arm64(Path(scratch), f"{STAND_IN}-arm64")


def load_arm64(folder, tag):
    """Of the folder's layer.tar. An older `docker import` calls every image its own processor's."""
    with (folder / "layer.tar").open("rb") as layer:
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}"]}
    config = {"os": "linux", "architecture": "arm64", "config": {}, "rootfs": rootfs}
    manifest = {"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "manifest.json").write_text(json.dumps([manifest]))
    subprocess.run(["sh", "-c", "tar -c *.json layer.tar | docker load"], cwd=folder, check=True)


def main(arguments):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with emulating_arm64():
        import_stand_in()
        tests = Path(__file__).with_name("emulated.py")
        return subprocess.call([sys.executable, "-m", "pytest", tests, *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
