"""Runs a module in network, mount and process namespaces of its own, with no route out."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.waiting import wait_until

FOLDER = "TEST_CLUSTER"
"""The variable that names the cluster's folder, to every process inside."""
NODE = "10.213.0.1"
OUTSIDE = ("10.213.0.2", "10.213.0.3", "10.213.0.4", "10.213.0.5")
"""More of the node's addresses, at which tests stand in for the world: one for each process."""
REGISTRY = f"{NODE}:5000"
REPOSITORY = f"{REGISTRY}/sweepyard"
# With so small a share, a node of two cores holds as many pods as a real one.
CLUSTER_SETTINGS = {"registry": f"http://{REPOSITORY}", "cpu_share": 0.01}

_CGROUPS = Path("/sys/fs/cgroup")
# The kubelet sets these for the whole host, unless it finds them so.
_KERNEL = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def cluster_folder():
    """None outside."""
    return Path(os.environ[FOLDER]) if FOLDER in os.environ else None


@contextmanager
def scratch():
    """A folder, and a cgroup of the same name. Both are removed afterwards."""
    if os.geteuid():
        sys.exit("A cluster needs root.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.gettempdir(), f"cluster-{secrets.token_hex(4)}")
    folder.mkdir()
    unified = (_CGROUPS / "cgroup.controllers").exists()
    groups = [each / folder.name for each in ([_CGROUPS] if unified else _CGROUPS.iterdir())]
    try:
        for group in groups:
            group.mkdir(exist_ok=True)
            for name in ("cpuset.cpus", "cpuset.mems"):
                if not unified and (group / name).exists():
                    (group / name).write_text((group.parent / name).read_text())
        yield folder
    finally:
        wait_until(lambda: all(map(_removed, groups)))
        shutil.rmtree(folder)


def run_inside(folder, module, arguments):
    """Returns its status. Every process and mount that it made ends with it."""
    unshare = ["unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
    # The shell is PID 1, and reaps the runtime's orphans.
    command = [*unshare, "sh", "-c", '"$@"; exit', "-", sys.executable, "-m", module, *arguments]
    with subprocess.Popen(command, env=os.environ | {FOLDER: str(folder)}) as process:
        try:
            return process.wait()
        finally:
            process.kill()


def isolate(folder):
    """The first thing to do inside."""
    assert os.getppid() == 1, "These mounts are only for the cluster's own namespaces."
    for path in ("var/lib", "var/log"):
        (folder / path).mkdir(parents=True)
        _run("mount", "--bind", folder / path, f"/{path}")
    files = {f"/proc/sys/{name}": f"{value}\n" for name, value in _KERNEL.items()}
    for path, text in (files | {"/etc/resolv.conf": f"nameserver {NODE}\n"}).items():
        (private := folder / Path(path).name).write_text(text)
        _run("mount", "--bind", private, path)
    _run("mount", "--types", "tmpfs", "tmpfs", "/run")
    _run("mount", "--make-rshared", "/")
    _run("ip", "link", "set", "lo", "up")
    _run("ip", "link", "add", "node", "up", "type", "bridge")
    for address in (NODE, *OUTSIDE):
        _run("ip", "address", "add", f"{address}/32", "dev", "node")


def _removed(group):
    for path, _, _ in os.walk(group, topdown=False):
        with suppress(OSError):
            os.rmdir(path)
    return not group.exists()


def _run(*command):
    subprocess.run(command, check=True)
