"""Takes the worker's connections and the sandboxes' calls. The pod ends when the worker goes."""

import hashlib
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import files

PORT = 14715
SOCKET = "\0sweepyard"
"""Where each init calls. It is bound before any of a task's code runs."""
VOLUMES = "/volumes"
SOURCES = "/sources"
"""Holds the digest of the code in the image."""
SILENCE_SECONDS = 300

_HOSTS = "/etc/hosts"
_GREETING_SECONDS = 60
_MAX_FOLDERS = 250


class Sandbox:
    def __init__(self) -> None:
        self.called = threading.Event()
        self.init: socket.socket
        self.problem = ""
        self.started_ns = 0
        self.descriptors: list[int] = []
        self.folders: dict[str, int] = {}
        """Open ones, by path. With its mount namespace, they keep its files after it has died."""


class Sidecar:
    """The worker's requests, each as a method."""

    def __init__(self) -> None:
        self._sandboxes: dict[str, Sandbox] = {}
        self._hosts: bytes | None = None

    def describe(self) -> dict[str, Any]:
        with open("/etc/resolv.conf") as resolver, open(SOURCES) as sources:
            servers = [line.split()[1] for line in resolver if line.startswith("nameserver")]
            resolvers = [server.partition("%")[0] for server in servers]
            return {"resolvers": resolvers, "sources": sources.read().strip()}

    def alive(self) -> None:
        pass

    def nft(self, script: str) -> str:
        done = subprocess.run(["nft", "-f", "-"], input=script, capture_output=True, text=True)
        if done.returncode:
            raise OSError(done.stderr.strip()[:500])
        return done.stdout

    def add_hosts(self, lines: str) -> None:
        with open(_HOSTS, "a") as hosts:
            hosts.write(lines)

    def keep_hosts(self) -> None:
        """The kubelet writes the pod's hosts file anew whenever it starts a container."""
        if self._hosts is None:
            with open(_HOSTS, "rb") as hosts:
                self._hosts = hosts.read()

    def restore_hosts(self) -> None:
        if self._hosts is not None:
            with open(_HOSTS, "wb") as hosts:
                hosts.write(self._hosts)
            self._hosts = None

    def await_init(self, name: str) -> str:
        """Returns what it could not set up, if anything."""
        sandbox = self.sandbox(name)
        sandbox.called.wait()
        return sandbox.problem

    def signal(self, name: str, number: int) -> None:
        with suppress(OSError):  # It may have died.
            self.sandbox(name).init.send(bytes([number]))

    def mirror(self, source: str, target: str) -> None:
        originals = self.sandbox(source).folders
        for path, folder in self.sandbox(target).folders.items():
            if path in originals:
                files.mirror(originals[path], folder, layered=path == "/" and files.is_layered())

    def any_empty(self, volumes: list[str]) -> bool:
        return not all(os.listdir(f"{VOLUMES}/{volume}") for volume in volumes)

    def seed(self, source: str, volumes: dict[str, str]) -> None:
        for path, volume in volumes.items():
            if (folder := self.sandbox(source).folders.get(path)) is not None:
                files.seed(folder, f"{VOLUMES}/{volume}")

    def free_shared_memory(self) -> None:
        """It is the pod's, so it would go on counting after the sandbox that took it has died."""
        subprocess.run(["ipcrm", "--all"], capture_output=True)
        subprocess.run(["find", "/dev/shm", "-mindepth", "1", "-delete"], capture_output=True)

    def written_bytes(self, name: str) -> int:
        sandbox = self.sandbox(name)
        return files.written_bytes(sandbox.folders["/"], sandbox.started_ns)

    def stop(self, name: str) -> None:
        """Returns once its processes are killed."""
        sandbox = self.sandbox(name)
        if not sandbox.called.is_set():
            return
        with suppress(OSError), sandbox.init:
            sandbox.init.shutdown(socket.SHUT_WR)
            sandbox.init.recv(1)
        sandbox.folders = {}
        while sandbox.descriptors:
            os.close(sandbox.descriptors.pop())

    def sandbox(self, name: str) -> Sandbox:
        return self._sandboxes.setdefault(name, Sandbox())


class Server:
    def __init__(self, secret_digest: str, sandboxes: int, patience: float) -> None:
        self._secret_digest, self._sidecar = secret_digest, Sidecar()
        self._absent, self._deadline = sandboxes, time.monotonic() + patience

    def run(self) -> None:
        inits = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        inits.bind(SOCKET)
        inits.listen()
        _thread(_accept, socket.create_server(("127.0.0.1", PORT)), self._serve_worker)
        _thread(_accept, inits, self._serve_init)
        while (left := self._deadline - time.monotonic()) > 0:
            time.sleep(min(left, 10))

    def _serve_init(self, init: socket.socket) -> None:
        """A sandbox is known by its container's name, which no other sandbox can guess."""
        message, descriptors, _, _ = socket.recv_fds(init, 1 << 16, _MAX_FOLDERS)
        name, problem, *paths = os.fsdecode(message).split("\0")
        if (sandbox := self._sidecar.sandbox(name)).called.is_set():
            return
        sandbox.init, sandbox.problem, sandbox.descriptors = init.dup(), problem, descriptors
        sandbox.folders = dict(zip(paths, descriptors, strict=False))
        sandbox.started_ns = time.time_ns()
        sandbox.called.set()
        self._absent -= 1
        if not self._absent:
            self._deadline = time.monotonic() + SILENCE_SECONDS

    def _serve_worker(self, worker: socket.socket) -> None:
        """The sandboxes share this loopback, so each connection must begin with the secret."""
        worker.settimeout(_GREETING_SECONDS)
        with worker.makefile("rb", buffering=0) as greeting:
            secret, purpose, subject = greeting.readline(256).decode().split()
        if hashlib.sha256(secret.encode()).hexdigest() != self._secret_digest:
            return
        worker.settimeout(None)
        worker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if purpose == "link":
            socket.send_fds(self._sidecar.sandbox(subject).init, [b"\0"], [worker.fileno()])
        elif purpose == "pack":
            _pack(subject, worker)
        else:
            try:
                self._take_requests(worker)
            finally:
                os._exit(0)

    def _take_requests(self, worker: socket.socket) -> None:
        one_reply = threading.Lock()

        def answer(number: int, name: str, arguments: dict[str, Any]) -> None:
            try:
                reply = [number, None, getattr(self._sidecar, name)(**arguments)]
            except Exception as error:  # noqa: BLE001 - the worker makes an outcome of it
                reply = [number, f"{type(error).__name__}: {error}", None]
            with one_reply, suppress(OSError):
                worker.sendall(json.dumps(reply).encode() + b"\n")

        for line in worker.makefile("rb"):
            self._deadline = time.monotonic() + SILENCE_SECONDS
            _thread(answer, *json.loads(line))


def _pack(volume: str, worker: socket.socket) -> None:
    """As a tar file, which is followed by a last byte only if it is whole."""
    tar = ["tar", "--create", "--numeric-owner", "--directory", VOLUMES, volume]
    if not subprocess.run(tar, stdout=worker.fileno(), stderr=subprocess.DEVNULL).returncode:
        worker.sendall(b"+")


def _accept(listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    def quietly(client: socket.socket) -> None:
        with suppress(OSError, ValueError), client:
            serve(client)

    while True:
        with suppress(OSError, RuntimeError):
            _thread(quietly, listener.accept()[0])


def _thread(target: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=target, args=arguments, daemon=True).start()


def main(secret_digest: str, sandboxes: int, patience: float) -> None:
    """The worker comes once the pod's sandboxes are up, which may take `patience` seconds."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sys.setrecursionlimit(4 * files.LONGEST_PATH)
    Server(secret_digest, sandboxes, patience).run()
