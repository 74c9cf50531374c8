"""Runs the backend's contract, and the tests of builds and bundles, on a Podman of its own.

    python -m tests.engines.podman [PYTEST ARGUMENTS]

It needs root. Podman gets its own namespaces, so that its bridge and firewall cannot meet
Docker's, and reaches package indexes through slirp4netns. It may not ask any public registry.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.waiting import wait_until

PREFIX = Path(".tools/podman").resolve()
SUITES = (
    ("tests/worker", "-m", "contract"),
    ("tests/worker/docker", "tests/worker/bundles/test_bundles.py"),
)
IMAGES = ("sweepyard-base", "sweepyard-debian:bookworm", "debian:bookworm-slim")

CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=16384:16384"]  # Root may be unable to raise them.
seccomp_profile = "{prefix}/share/containers/seccomp.json"
[network]
network_backend = "netavark"
firewall_driver = "iptables"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
conmon_path = ["{prefix}/bin/conmon"]
helper_binaries_dir = ["{prefix}/lib/podman", "{prefix}/libexec/podman"]
runtime = "runc"
[engine.runtimes]
runc = ["{runc}"]
"""
REGISTRIES_CONF = "unqualified-search-registries = []\n" + "".join(
    f'[[registry]]\nprefix = "*.{domain}"\nblocked = true\n' for domain in ("io", "com", "org")
)
# Only a pattern covers every port of 127.0.0.1.
LOOPBACK_REGISTRY = '[[registry]]\nprefix = "*.0.0.1"\ninsecure = true\n'
# Whatever Podman writes goes with the scratch folder, and whatever it starts with the namespace.
SERVE = """
ip link set lo up
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mount --bind "$0/lib" /var/lib
mount --make-rshared /
"$1/bin/podman" system service --time 0 "unix://$0/podman.sock" &
wait
"""


@contextmanager
def own_podman(scratch):
    """Yields the start of a command that runs in Podman's network, with Podman as its Docker."""
    (scratch / "lib").mkdir()
    # With conda-forge's runc, a container that has no process limit cannot fork.
    settings = CONTAINERS_CONF.format(prefix=PREFIX, runc=shutil.which("runc"))
    (folder := scratch / ".config/containers").mkdir(parents=True)
    (folder / "containers.conf").write_text(settings)
    (folder / "registries.conf").write_text(REGISTRIES_CONF + LOOPBACK_REGISTRY)
    shutil.copy(PREFIX / "etc/containers/policy.json", folder)
    configured = os.environ | {"HOME": str(scratch), "CONTAINERS_CONF": f"{folder}/containers.conf"}
    isolated = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with ExitStack() as running:
        running.callback(_remove_cgroups)
        serve = [*isolated, "sh", "-ec", SERVE, scratch, PREFIX]
        podman = running.enter_context(_started(serve, env=configured))
        wait_until((scratch / "podman.sock").exists)
        _require_blocked_registries(scratch / "podman.sock")
        slirp = [PREFIX / "bin/slirp4netns", "--configure", "--mtu=65520", str(podman.pid), "tap0"]
        running.enter_context(_started([*slirp, "--disable-host-loopback"]))
        inside = ["nsenter", f"--net=/proc/{podman.pid}/ns/net"]
        inside += ["env", f"DOCKER_HOST=unix://{scratch}/podman.sock", "DOCKER_BUILDKIT=0"]
        for tags in filter(None, map(_tags_on_docker, IMAGES)):
            with subprocess.Popen(["docker", "save", *tags], stdout=subprocess.PIPE) as saved:
                subprocess.run([*inside, "docker", "load"], stdin=saved.stdout, check=True)
        yield inside


@contextmanager
def _started(command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def _require_blocked_registries(socket):
    ask = ["curl", "-sSf", "--unix-socket", socket, "http://podman/v4.0.0/libpod/info"]
    registries = json.loads(subprocess.check_output(ask))["registries"]
    assert registries.get("*.io", {}).get("Blocked"), f"Podman has not read its rules: {registries}"


def _tags_on_docker(image):
    inspect = ["docker", "image", "inspect", "--format", '{{join .RepoTags " "}}', image]
    return subprocess.run(inspect, capture_output=True, text=True).stdout.split()


def _remove_cgroups():
    """The kernel refuses those that another Podman still uses."""
    root = Path("/sys/fs/cgroup")
    for parent in (*root.glob("libpod_parent"), *root.glob("*/libpod_parent")):
        for folder, _, _ in os.walk(parent, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()


def main(arguments):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, own_podman(Path(scratch)) as inside:
        # As for any first trial, Podman builds the image that owns the networks.
        first = [*inside, f"SWEEPYARD_HOME={scratch}/home", "sweepyard"]
        subprocess.run([*first, "run", "-a", "oracle", "-p", "starter", "-l", "1"], check=True)
        pytest = [*inside, sys.executable, "-m", "pytest"]
        suites = [arguments] if arguments else SUITES
        return max(subprocess.call([*pytest, *each]) for each in suites)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
