"""An archive in an S3 bucket."""

import io
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import boto3
from boto3.exceptions import S3UploadFailedError
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    NoCredentialsError,
    ReadTimeoutError,
    ResponseStreamingError,
)
from botocore.handlers import add_expect_header
from botocore.parsers import ResponseParserError
from urllib3.exceptions import SSLError

from sweepyard.orchestrator.archive.errors import LARGEST_READ, ArchiveUnavailable, Unreadable

if TYPE_CHECKING:
    from botocore.response import StreamingBody
    from mypy_boto3_s3.type_defs import GetObjectOutputTypeDef, ListObjectsV2OutputTypeDef

_PARALLEL_REQUESTS = 32
_MULTIPART_FROM = 16 * 2**20
_TRIES = 4
_CONFIG = Config(
    max_pool_connections=2 * _PARALLEL_REQUESTS,
    connect_timeout=5,
    read_timeout=30,
    tcp_keepalive=True,
    # Several S3-compatible servers reject the checksum trailers that boto3 otherwise sends.
    # Each body's SHA-256 is then signed, which guards it as well.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)

_BROKEN_OFF = (IncompleteReadError, ReadTimeoutError, ResponseStreamingError, SSLError)
# botocore raises a bare RuntimeError when credentials are renewed to ones that have expired too.
_FAILURES = (BotoCoreError, ClientError, ResponseParserError, RuntimeError, SSLError)

_CHECK_KEYS = "Check your AWS credentials."
_RENEW = "Renew your AWS credentials. A worker needs a role or a profile that renews itself."
_FIXES: dict[object, str] = {
    "NoSuchBucket": "Create the bucket, or correct SWEEPYARD_ARCHIVE.",
    "AccessDenied": (
        "Check that your AWS credentials allow this, and s3:ListBucket: "
        "without that, S3 denies even that a file is missing."
    ),
    "InvalidAccessKeyId": _CHECK_KEYS,
    "SignatureDoesNotMatch": _CHECK_KEYS,
    "ExpiredToken": _RENEW,
    "RequestTimeTooSkewed": "Set this machine's clock.",
    "SlowDown": "Try again soon, or raise AWS_MAX_ATTEMPTS.",
    NoCredentialsError: "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    RuntimeError: _RENEW,
}
_OTHERWISE = "Check SWEEPYARD_ARCHIVE and AWS_ENDPOINT_URL, and that the server is up."


class S3Store:
    parallelism = _PARALLEL_REQUESTS

    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self._bucket, _, self._prefix = f"{self.address}/".removeprefix("s3://").partition("/")
        try:
            # Apart, as botocore writes AWS_MAX_ATTEMPTS into this dict.
            retries = Config(retries={"mode": "standard"})
            self._client = boto3.Session().client("s3", config=_CONFIG.merge(retries))
        except (*_FAILURES, ValueError) as error:
            raise self._unavailable(error) from error
        # Asking leave to send each body (Expect: 100-continue) would double a put's round trips.
        events: Any = self._client.meta.events  # Its stubs let no handler return a value.
        events.unregister("before-call.s3", add_expect_header)
        events.register("needs-retry.s3.PutObject", _pause_after_conflict)

    def read(self, key: str) -> bytes:
        with io.BufferedReader(download := _Download(self, key)) as stream:
            if download.size > LARGEST_READ:
                raise Unreadable(self, key, "it is too large")
            return stream.read(download.size)

    def open(self, key: str) -> BinaryIO:
        return io.BufferedReader(_Download(self, key), 2**18)

    def write(self, key: str, data: bytes) -> None:
        with self._request(key):
            self._client.put_object(**self._object(key), Body=data)

    def write_all(self, contents: Mapping[str, bytes]) -> None:
        with ThreadPoolExecutor(self.parallelism) as threads:
            list(threads.map(self.write, contents, contents.values()))

    def create(self, key: str, data: bytes) -> bool:
        with self._request(key):
            try:
                self._client.put_object(**self._object(key), Body=data, IfNoneMatch="*")
            except ClientError as error:
                match _kind(error):
                    case "PreconditionFailed":  # Perhaps by our own first try, its reply lost.
                        return self.read(key) == data
                    case "NotImplemented":  # No worse than a store that ignores the condition.
                        self.write(key, data)
                    case _:
                        raise
        return True

    def upload(self, key: str, path: Path) -> None:
        if path.stat().st_size < _MULTIPART_FROM:  # upload_file starts threads for each file.
            return self.write(key, path.read_bytes())
        with self._request(key):
            try:
                return self._client.upload_file(str(path), **self._object(key))
            except S3UploadFailedError as error:
                raise (error.__context__ or error) from None

    def exists(self, key: str) -> bool:
        """Asks for a byte, as the reply to a HEAD cannot tell a missing key from any other 404."""
        with self._request(key):
            try:
                self._get(key, Range="bytes=0-0")["Body"].read()
            except ClientError as error:
                if _kind(error) not in ("NoSuchKey", "InvalidRange"):
                    raise
                return _kind(error) == "InvalidRange"  # It is empty.
        return True

    def keys(self, prefix: str) -> Iterator[str]:
        for page in self._pages(prefix):
            for each in page.get("Contents", ()):
                if not each["Key"].endswith("/"):  # A console's marker for a folder.
                    yield each["Key"].removeprefix(self._prefix)

    def folders(self, prefix: str) -> Iterator[str]:
        for page in self._pages(prefix, Delimiter="/"):
            for each in page.get("CommonPrefixes", ()):
                yield each["Prefix"].removeprefix(self._prefix + prefix).removesuffix("/")

    def delete(self, key: str) -> None:
        with self._request(key):
            self._client.delete_object(**self._object(key))

    def _object(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _get(self, key: str, **options: Any) -> "GetObjectOutputTypeDef":
        return self._client.get_object(**self._object(key), **options)

    def _pages(self, prefix: str, **options: Any) -> "Iterator[ListObjectsV2OutputTypeDef]":
        with self._request(prefix):
            pages = self._client.get_paginator("list_objects_v2")
            yield from pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix, **options)

    @contextmanager
    def _request(self, key: str) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            if _kind(error) == "NoSuchKey":
                raise FileNotFoundError(f"{self.address}/{key}") from None
            raise self._unavailable(error) from error

    def _unavailable(self, error: Exception) -> ArchiveUnavailable:
        cause = str(error).partition("\n")[0].rstrip(".:")
        fix = _FIXES.get(_kind(error), _OTHERWISE)
        return ArchiveUnavailable(f"Cannot use the archive at {self.address}: {cause}. {fix}")


class _Download(io.RawIOBase):
    """One version of an object. botocore retries a request, but not a body that breaks off."""

    _body: "StreamingBody | None" = None

    def __init__(self, store: S3Store, key: str) -> None:
        self._store, self._key = store, key
        self._position = self._body_position = 0
        with store._request(key):
            found = store._get(key)
        self._body, self._version, self.size = found["Body"], found["ETag"], found["ContentLength"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self.size:
            return 0
        with self._store._request(self._key):
            data = self._read(len(buffer))
        buffer[: len(data)] = data
        self._position = self._body_position = self._position + len(data)
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _read(self, most: int, tries: int = _TRIES) -> bytes:
        if not self._body or self._body_position != self._position:
            self._hang_up()
            rest = f"bytes={self._position}-"
            self._body = self._store._get(self._key, Range=rest, IfMatch=self._version)["Body"]
        try:
            return self._body.read(most)
        except _BROKEN_OFF:
            self._hang_up()
            if tries == 1:
                raise
        return self._read(most, tries - 1)

    def _hang_up(self) -> None:
        if self._body:
            self._body.close()
        self._body = None


def _pause_after_conflict(response: Any, attempts: int, **_: object) -> float | None:
    """A 409 is a race between creators that is not decided yet, which botocore does not retry."""
    undecided = response and response[0].status_code == 409
    return 0.1 * attempts if undecided and attempts < _TRIES else None


def _kind(error: Exception) -> object:
    """S3's code for it, or else its class."""
    if isinstance(error, ClientError):
        return error.response.get("Error", {}).get("Code")
    return type(error)
