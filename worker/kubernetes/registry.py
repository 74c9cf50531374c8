"""Images in registries, by the OCI distribution API. Everything here blocks."""

import hashlib
import io
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, Self
from urllib.parse import urljoin
from urllib.request import parse_http_list, parse_keqv_list

import docker.auth
import requests
from docker.errors import DockerException
from requests.adapters import HTTPAdapter, Retry
from urllib3.util import make_headers

from sweepyard.worker.backend import Image
from sweepyard.worker.images import names
from sweepyard.worker.images.config import image_from
from sweepyard.worker.kubernetes.api import Json

_HUB = "docker.io"
_DOCKER, _OCI = "application/vnd.docker", "application/vnd.oci.image"
_INDEXES = (f"{_OCI}.index.v1+json", f"{_DOCKER}.distribution.manifest.list.v2+json")
# Of the manifest, the config, and a layer by its compression.
_DOCKER_TYPES = {
    "manifest": f"{_DOCKER}.distribution.manifest.v2+json",
    "config": f"{_DOCKER}.container.image.v1+json",
    "tar": f"{_DOCKER}.image.rootfs.diff.tar",
    "gzip": f"{_DOCKER}.image.rootfs.diff.tar.gzip",
}
_OCI_TYPES = {
    "manifest": f"{_OCI}.manifest.v1+json",
    "config": f"{_OCI}.config.v1+json",
    "tar": f"{_OCI}.layer.v1.tar",
    "gzip": f"{_OCI}.layer.v1.tar+gzip",
    "zstd": f"{_OCI}.layer.v1.tar+zstd",
}
_ACCEPT = {"Accept": ", ".join((*_INDEXES, _DOCKER_TYPES["manifest"], _OCI_TYPES["manifest"]))}
_LARGEST_DOCUMENT = 8 << 20
_SECONDS = 300


class RegistryError(OSError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        """0 if the registry is out of reach."""


class Repository(NamedTuple):
    host: str
    name: str

    @classmethod
    def of(cls, reference: str) -> Self:
        host, _, name = (short := names.repository(reference)).partition("/")
        if name and ("." in host or ":" in host or host == "localhost"):
            return cls(host, name)
        return cls(_HUB, short if name else f"library/{short}")

    def __str__(self) -> str:
        return f"{self.host}/{self.name}"


class Layer(NamedTuple):
    repository: Repository
    digest: str
    size: int
    compression: str
    """tar, gzip or zstd."""
    diff_id: str
    """The digest of its uncompressed form."""


@dataclass(frozen=True)
class StoredImage:
    image: Image
    config: Json
    layers: Sequence[Layer]


class Registries:
    def __init__(self, own: str) -> None:
        """`own` is the repository to write to. It alone may be reached without TLS."""
        self.own = Repository.of(own.removeprefix("http://"))
        self.plain_host = self.own.host if own.startswith("http://") else None
        self._authorizations: dict[Repository, str] = {}
        self._session = requests.Session()
        retry = Retry(3, backoff_factor=1, allowed_methods=("GET", "HEAD"), raise_on_status=False)
        retry.status_forcelist, retry.respect_retry_after_header = (500, 502, 503, 504), False
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=32, max_retries=retry))

    def digest(self, reference: str) -> str:
        """Of the whole image, with all of its platforms."""
        return self._manifest(Repository.of(reference), _version(reference))[0]

    def image(self, reference: str, platform: str) -> StoredImage:
        """Its variant for the platform if it has one, or else its first."""
        repository = Repository.of(reference)
        digest, manifest = self._manifest(repository, _version(reference))
        if variants := manifest.get("manifests"):
            suited = (each for each in variants if _platform(each.get("platform", {})) == platform)
            digest, manifest = self._manifest(repository, next(suited, variants[0])["digest"])
        try:
            image_id = manifest["config"]["digest"]
            config = self._document(repository, f"blobs/{image_id}")[1]
            layers = [
                Layer(repository, each["digest"], each["size"], _compression(each), diff_id)
                for each, diff_id in zip(
                    manifest["layers"], config["rootfs"]["diff_ids"], strict=True
                )
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise RegistryError(415, "it is not an image in Docker's or OCI's format") from error
        full = f"{repository}@{digest}"
        about = config.get("config") or {}
        image = image_from(about, image_id=image_id, reference=full, platform=_platform(config))
        return StoredImage(image, config, layers)

    def find(self, tag: str, platform: str) -> StoredImage | None:
        """In our own repository."""
        try:
            return self.image(f"{self.own}:{tag}", platform)
        except RegistryError as error:
            if error.status == 404:
                return None
            raise

    def put(self, tag: str, config: Json, layers: Sequence[Layer]) -> StoredImage:
        """Into our own repository, to which any layers from elsewhere are copied."""
        for layer in layers:
            if layer.repository != self.own and not self._has(layer.digest):
                with self.download(layer) as file:
                    self.upload(file)
        config = config | {"rootfs": {"type": "layers", "diff_ids": [x.diff_id for x in layers]}}
        digest, size = self.upload(io.BytesIO(json.dumps(config).encode()))
        # Only Docker's format has HEALTHCHECK, ONBUILD and SHELL for a build to inherit.
        types = _OCI_TYPES if any(x.compression == "zstd" for x in layers) else _DOCKER_TYPES
        manifest = {
            "schemaVersion": 2,
            "mediaType": types["manifest"],
            "config": {"mediaType": types["config"], "digest": digest, "size": size},
            "layers": [
                {"mediaType": types[each.compression], "digest": each.digest, "size": each.size}
                for each in layers
            ],
        }
        content, kind = json.dumps(manifest).encode(), {"Content-Type": types["manifest"]}
        try:
            self._send("PUT", self.own, f"manifests/{tag}", kind, io.BytesIO(content))
        except RegistryError:
            if theirs := self.find(tag, ""):  # Tags may be immutable, and another worker first.
                return theirs
            raise
        return self.image(f"{self.own}@{_sha256(content)}", "")

    def upload(self, file: IO[bytes]) -> tuple[str, int]:
        """Returns the blob's digest and size."""
        file.seek(0)
        digest = digest_of(file)
        size = file.seek(0, io.SEEK_END)
        if not self._has(digest):
            kind = {"Content-Type": "application/octet-stream"}
            self._send("PUT", self.own, self.begin_upload(), kind, file, digest=digest)
        return digest, size

    def begin_upload(self) -> str:
        """Returns where to send the blob."""
        begun = self._send("POST", self.own, "blobs/uploads/")
        return urljoin(begun.url, begun.headers["Location"])

    @contextmanager
    def download(self, layer: Layer) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile() as file:
            with self._send("GET", layer.repository, f"blobs/{layer.digest}") as reply:
                file.writelines(reply.iter_content(1 << 20))
            file.seek(0)
            yield file

    def login(self, host: str) -> tuple[str, str] | None:
        """From `docker login`'s file and its helpers. It is read anew, as it may be renewed."""
        try:
            found = docker.auth.load_config().resolve_authconfig(host) or {}
        except DockerException as error:
            raise RegistryError(401, f"the login for {host} cannot be read: {error}") from error
        found = {key.lower(): value for key, value in found.items()}
        if token := found.get("identitytoken"):
            return "00000000-0000-0000-0000-000000000000", token
        return (found["username"], found["password"]) if found.get("password") else None

    def _has(self, digest: str) -> bool:
        try:
            return self._send("HEAD", self.own, f"blobs/{digest}").ok
        except RegistryError as error:
            if error.status == 404:
                return False
            raise

    def _manifest(self, repository: Repository, version: str) -> tuple[str, Json]:
        return self._document(repository, f"manifests/{version}")

    def _document(self, repository: Repository, path: str) -> tuple[str, Json]:
        with self._send("GET", repository, path, _ACCEPT) as reply:
            content = reply.raw.read(_LARGEST_DOCUMENT, decode_content=True)
        digest = _sha256(content)
        if "/sha256:" in path and not path.endswith(digest):
            raise RegistryError(502, "the registry sent something else than its digest names")
        try:
            return digest, dict(json.loads(content))
        except (ValueError, TypeError) as error:
            raise RegistryError(415, "what the registry sent is not an image's JSON") from error

    def _send(
        self,
        method: str,
        repository: Repository,
        path: str,
        headers: Mapping[str, str] | None = None,
        body: IO[bytes] | None = None,
        **query: str,
    ) -> requests.Response:
        """It logs in when the registry asks for that."""
        host = "registry-1.docker.io" if repository.host == _HUB else repository.host
        scheme = "http" if host == self.plain_host else "https"
        url = urljoin(f"{scheme}://{host}/v2/{repository.name}/", path)

        def send() -> requests.Response:
            known = self._authorizations.get(repository)
            sent = {**(headers or {}), **({"Authorization": known} if known else {})}
            if body:
                body.seek(0)
            return self._session.request(
                method, url, query, body, sent, timeout=_SECONDS, stream=method == "GET"
            )

        try:
            if (reply := send()).status_code == 401:
                self._authorize(repository, reply.headers.get("WWW-Authenticate", ""))
                reply = send()
        except requests.RequestException as error:
            raise RegistryError(0, f"{host} is out of reach: {error}") from error
        if not reply.ok:
            raise RegistryError(reply.status_code, f"{reply.reason} {reply.text:.300}".strip())
        return reply

    def _authorize(self, repository: Repository, challenge: str) -> None:
        scheme, _, rest = challenge.partition(" ")
        login, asked = (
            self.login(repository.host),
            parse_keqv_list([x for x in parse_http_list(rest) if "=" in x]),
        )
        if scheme.lower() == "basic" and login:
            self._authorizations[repository] = make_headers(basic_auth=":".join(login))[
                "authorization"
            ]
        elif realm := scheme.lower() == "bearer" and asked.get("realm"):
            actions = "pull,push" if repository == self.own else "pull"
            query = {
                "service": asked.get("service"),
                "scope": f"repository:{repository.name}:{actions}",
            }
            reply = self._session.get(realm, params=query, auth=login, timeout=_SECONDS)
            if reply.ok:
                granted: Any = reply.json()
                token = granted.get("token") or granted.get("access_token")
                self._authorizations[repository] = f"Bearer {token}"


def digest_of(file: Any) -> str:
    return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def _version(reference: str) -> str:
    """Its digest, or else its tag."""
    return reference.partition("@")[2] or names.canonical(reference).rpartition(":")[2]


def _platform(about: Json) -> str:
    return f"{about.get('os')}/{about.get('architecture')}"


def _compression(descriptor: Json) -> str:
    return next((x for x in ("gzip", "zstd") if descriptor["mediaType"].endswith(x)), "tar")


def _sha256(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
