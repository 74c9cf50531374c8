"""An archive in an S3 bucket."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.handlers import add_expect_header
from botocore.response import StreamingBody

from orchestrator.archive.store import (
    LARGEST_READ,
    PARALLEL_REQUESTS,
    ArchiveUnavailable,
    Unreadable,
)

if TYPE_CHECKING:
    from mypy_boto3_s3.type_defs import ListObjectsV2OutputTypeDef

_MULTIPART_FROM = 16 * 2**20
_CONFIG = Config(
    max_pool_connections=2 * PARALLEL_REQUESTS,
    connect_timeout=5,
    read_timeout=30,
    retries={"mode": "standard", "total_max_attempts": 3},
    tcp_keepalive=True,
    # Several S3-compatible servers reject the checksum trailers that boto3 otherwise sends.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class S3Store:
    parallelism = PARALLEL_REQUESTS

    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self._bucket, _, self._prefix = f"{self.address}/".removeprefix("s3://").partition("/")
        try:
            self._client = boto3.Session().client("s3", config=_CONFIG)
        except (BotoCoreError, ValueError) as error:
            raise self._unavailable(error) from error
        # Asking leave to send each body (Expect: 100-continue) would double a put's round trips.
        self._client.meta.events.unregister("before-call.s3", add_expect_header)

    def read(self, key: str) -> bytes:
        with self._request(key):
            found = self._client.get_object(**self._object(key))
            with found["Body"]:
                if found["ContentLength"] > LARGEST_READ:
                    raise Unreadable(self, key, "it is too large")
                return found["Body"].read()

    def open(self, key: str) -> BinaryIO:
        with self._request(key):
            body = self._client.get_object(**self._object(key))["Body"]
        return io.BufferedReader(_Download(self, key, body), 2**18)

    def write(self, key: str, data: bytes) -> None:
        with self._request(key):
            self._client.put_object(**self._object(key), Body=data)

    def create(self, key: str, data: bytes) -> bool:
        with self._request(key):
            try:
                self._client.put_object(**self._object(key), Body=data, IfNoneMatch="*")
            except ClientError as error:
                # A 409 is a race that is not decided yet. It is left for the caller to try again.
                if _code(error) != "PreconditionFailed":
                    raise
                # Our own first try may have got through, with its reply lost.
                return self.read(key) == data
        return True

    def upload(self, key: str, path: Path) -> None:
        if path.stat().st_size < _MULTIPART_FROM:  # upload_file starts threads for each file.
            return self.write(key, path.read_bytes())
        with self._request(key):
            return self._client.upload_file(str(path), **self._object(key))

    def exists(self, key: str) -> bool:
        try:
            with self._request(key):
                self._client.head_object(**self._object(key))
        except FileNotFoundError:
            return False
        return True

    def keys(self, prefix: str) -> Iterator[str]:
        for page in self._pages(prefix):
            for each in page.get("Contents", ()):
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

    def _pages(self, prefix: str, **options: Any) -> "Iterator[ListObjectsV2OutputTypeDef]":
        with self._request(prefix):
            pages = self._client.get_paginator("list_objects_v2")
            yield from pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix, **options)

    @contextmanager
    def _request(self, key: str) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError, Boto3Error) as error:
            if _code(error) in ("NoSuchKey", "404"):
                raise FileNotFoundError(f"{self.address}/{key}") from None
            raise self._unavailable(error) from error

    def _unavailable(self, error: Exception) -> ArchiveUnavailable:
        if _code(error) == "NoSuchBucket":
            fix = "Create the bucket, or correct SWEEPYARD_ARCHIVE."
        elif isinstance(error, NoCredentialsError):
            fix = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        elif _code(error) in ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"):
            fix = "Check your AWS credentials, and that they may list, read and write there."
        else:
            fix = "Check SWEEPYARD_ARCHIVE and AWS_ENDPOINT_URL, and that the server is up."
        cause = str(error).rstrip(".")
        return ArchiveUnavailable(f"Cannot use the archive at {self.address}: {cause}. {fix}")


class _Download(io.RawIOBase):
    """A body that breaks off in the middle fails as any other request does."""

    def __init__(self, store: S3Store, key: str, body: StreamingBody) -> None:
        self._store, self._key, self._body = store, key, body

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._store._request(self._key):
            data = self._body.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._body.close()
        super().close()


def _code(error: Exception) -> str | None:
    return error.response.get("Error", {}).get("Code") if isinstance(error, ClientError) else None
