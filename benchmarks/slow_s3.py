"""A real S3 server on loopback, reached through a relay that makes it seem far away."""

import asyncio
import os
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest.mock import patch

import boto3

from tests.waiting import free_port, port_is_open, wait_until


@contextmanager
def slow_s3(round_trip: float) -> Iterator[str]:
    """Sets boto3's variables, and gives an archive's address."""
    port, password = free_port(), uuid.uuid4().hex
    env = {"MINIO_ROOT_USER": "benchmark", "MINIO_ROOT_PASSWORD": password}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with tempfile.TemporaryDirectory() as folder:
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder]
        with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.DEVNULL) as server:
            try:
                wait_until(lambda: port_is_open(port))
                variables = {
                    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{_relay(port, round_trip)}",
                    "AWS_ACCESS_KEY_ID": "benchmark",
                    "AWS_SECRET_ACCESS_KEY": password,
                    "AWS_DEFAULT_REGION": "us-east-1",
                }
                with patch.dict(os.environ, variables):
                    boto3.Session().client("s3").create_bucket(Bucket="benchmark")
                    yield "s3://benchmark/archive"
            finally:
                server.kill()


def _relay(port: int, delay: float) -> int:
    """Holds back what the server sends by `delay`, without slowing its flow."""
    loop = asyncio.new_event_loop()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, by: float) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(2**20):
                loop.call_later(by, writer.write, data)
        loop.call_later(by, writer.close)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, requests, 0), carry(replies, writer, delay))

    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server.sockets[0].getsockname()[1]
