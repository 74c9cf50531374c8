"""Celery carries each lease to its worker's own queue. A lost message only costs a lease's time."""

from typing import Any

from celery import Celery
from kombu import Queue

from orchestrator.scheduler.ledger import PREFIX, SOCKET_TIMEOUT
from orchestrator.scheduler.status import Lease

TASK = "sweepyard.attempt"


def celery_app(redis_url: str) -> Celery:
    app = Celery("sweepyard", set_as_current=False, fixups=[])
    # Not `broker_url`, which a stray CELERY_BROKER_URL would override.
    broker = redis_url.replace("unix://", "redis+socket://").replace("db=", "virtual_host=")
    app.conf.update(
        broker_read_url=broker,
        broker_write_url=broker,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "global_keyprefix": f"{PREFIX}celery:",
            "socket_timeout": SOCKET_TIMEOUT,
            "socket_connect_timeout": SOCKET_TIMEOUT,
            # Leases bring a trial back, so Celery need keep no copy of what it has delivered.
            "ack_emulation": False,
            "health_check_interval": SOCKET_TIMEOUT,
            "priority_steps": [0],
        },
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=0,
    )
    if redis_url.startswith("rediss://") and "ssl_" not in redis_url:
        # Given no option, Celery would trust any certificate.
        app.conf.broker_use_ssl = {"ssl_cert_reqs": "required"}
    return app


def queue_of(worker: str) -> Queue:
    """A bare list in Redis, with no binding that a dead worker would leave behind."""
    return Queue(worker, routing_key=worker, no_declare=True)


def send(app: Celery, lease: Lease) -> None:
    message = [lease.model_dump_json()]
    options: dict[str, Any] = {"queue": queue_of(lease.worker), "argsrepr": ""}
    app.send_task(TASK, message, ignore_result=True, **options)
