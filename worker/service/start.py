"""Puts a worker together from its parts, for a fleet or for embedded mode."""

import asyncio
import shutil
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

import uvloop
from redis import RedisError

from sweepyard.orchestrator.archive.layout import QUEUE
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.client import unreachable
from sweepyard.orchestrator.scheduler.ledger import Ledger
from sweepyard.orchestrator.scheduler.needs import access_of
from sweepyard.orchestrator.scheduler.server import require_fit
from sweepyard.orchestrator.scheduler.status import Access, Advert
from sweepyard.orchestrator.settings import Settings, load_settings
from sweepyard.worker.backends import open_backend
from sweepyard.worker.heap import share_one_heap
from sweepyard.worker.resources import open_resources
from sweepyard.worker.service.embedded import Host
from sweepyard.worker.service.health import Health
from sweepyard.worker.service.housekeeping import Housekeeper
from sweepyard.worker.service.locks import exclusive
from sweepyard.worker.service.logs import configure_logs
from sweepyard.worker.service.machine import worker_name
from sweepyard.worker.service.member import Member
from sweepyard.worker.service.private_redis import private_redis
from sweepyard.worker.service.service import Service
from sweepyard.worker.service.spool import Spool
from sweepyard.worker.trial import run_trial

# Threads only wait on the backend, Redis and the archive, and are made as they are needed. With too
# few, slow calls would hold up the heartbeat.
_MAX_THREADS = 4096


def serve(
    name: str | None,
    slots: int | None,
    drain_seconds: float,
    metrics_port: int | None,
    metrics_host: str,
) -> None:
    settings = load_settings()
    if not settings.redis_url:
        raise BadInput(
            "A worker needs SWEEPYARD_REDIS_URL, its fleet's Redis. "
            "On one machine you need neither: `sweepyard run` starts its own."
        )
    settings.require_home()
    ledger = Ledger(settings.redis_url)
    try:
        require_fit(ledger.redis)
        ledger.view()
    except RedisError as error:
        raise unreachable(settings, error) from error
    Archive.at(settings.archive).store.exists(QUEUE + "any")
    if metrics_port:
        from sweepyard.orchestrator.scheduler.metrics import serve_metrics

        serve_metrics(ledger.status, metrics_host, metrics_port)

    async def main(name: str) -> None:
        access = access_of(settings.credentials())
        async with _assembled(settings, ledger, name, access, slots, drain_seconds) as service:
            await service.run()

    run_loop(main, worker_name(name))


def serve_embedded(listener_fd: int) -> None:
    settings, listener = load_settings(), socket.socket(fileno=listener_fd)
    folder = Path(listener.getsockname()).parent

    async def main(name: str) -> None:
        async with (
            private_redis(settings, folder, name) as url,
            _assembled(settings, Ledger(url), name, access=None) as service,
        ):
            await Host(service).run(listener)

    try:
        run_loop(main, worker_name(None))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def run_loop(main: Callable[[str], Awaitable[None]], name: str) -> None:
    configure_logs(name)
    share_one_heap()
    loop = uvloop.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
    loop.run_until_complete(main(name))


@asynccontextmanager
async def _assembled(
    settings: Settings,
    ledger: Ledger,
    name: str,
    access: Access | None,
    slots: int | None = None,
    drain_seconds: float = 0,
) -> AsyncIterator[Service]:
    archive = Archive.at(settings.archive)
    with closing(Spool.create(settings.home, settings.archive, name)) as spool:
        locks = partial(exclusive, ledger)
        async with open_resources(settings, archive.store, name, locks, open_backend) as resources:
            machine = resources.backend.machine
            member = Member(
                advert=Advert(
                    name=name,
                    slots=slots or machine.default_slots,
                    memory_mb=machine.memory_mb,
                    disk_mb=machine.free_disk_mb(),
                    arch=machine.arch,
                    gpus=machine.gpus,
                    access=access,
                ),
                ledger=ledger,
                archive=archive,
                spool=spool,
                health=Health(resources.backend.problem),
                credentials=settings.credentials(),
                starts_per_second=4 * machine.cores,
            )
            housekeeper = Housekeeper(member, resources.backend, settings)
            run = partial(run_trial, resources=resources)
            service = Service(member, run, drain_seconds, housekeeper.chores, housekeeper.reap)
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, service.stop)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The terminal may close.
            yield service
        await housekeeper.clear_up()
