"""`sweepyard serve` and `sweepyard publish`."""

import os
import secrets
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sweepyard.orchestrator.cli.options.completion import sweep_names
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.settings import Settings, load_settings

if TYPE_CHECKING:
    from sweepyard.orchestrator.formats.sources import TaskSet

_TOKEN = "SWEEPYARD_TOKEN"
_SHORTEST_TOKEN = 16

_tasks_option = click.option(
    "-p", "--path", "tasks", multiple=True, metavar="TASKS", help="Also show these tasks. Repeats."
)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True)
@click.option("--host", default="127.0.0.1", help="Listen here. Off loopback, a token is needed.")
@click.option("--allow-host", "names", multiple=True, metavar="NAME", help="Answer to this name.")
@_tasks_option
def serve(port: int, host: str, names: tuple[str, ...], tasks: tuple[str, ...]) -> None:
    """Serve the dashboard, its .md and .json pages, llms.txt, MCP and metrics.

    The token is SWEEPYARD_TOKEN, or else one is made and printed.

    \b
    Examples:
      sweepyard serve -p ./my-tasks
      sweepyard serve --host 0.0.0.0 --allow-host evals.example.com
    """
    import uvicorn

    from sweepyard.orchestrator.web.app import create_app
    from sweepyard.orchestrator.web.dashboard import Dashboard
    from sweepyard.orchestrator.web.guard import Access, is_loopback

    settings, given = load_settings(), os.environ.get(_TOKEN, "").strip()
    if given and len(given) < _SHORTEST_TOKEN:
        raise BadInput(f"{_TOKEN} is easy to guess. Use {_SHORTEST_TOKEN} characters or more.")
    # Another name for a loopback port means a proxy, through which others can come.
    made = "" if given or (is_loopback(host) and not names) else secrets.token_urlsafe(24)
    access = Access(given or made or None, tuple(name.lower() for name in (host, *names)))
    with _listen(host, port) as listener:
        app = create_app(Dashboard(settings, _load(tasks, settings)), access)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        authority = f"{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}"
        click.echo(f"The dashboard is at http://{authority}/{made and f'?token={made}'}")
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


@click.command()
@click.argument("sweeps", metavar="[SWEEP]...", nargs=-1, shell_complete=sweep_names)
@click.option("-o", "--output", required=True, metavar="DIR", type=click.Path(path_type=Path))
@_tasks_option
@click.option("--graders", is_flag=True, help="Include tests, hooks, rubrics and their output.")
@click.option("--solutions", is_flag=True, help="Include reference solutions and their trials.")
@click.option("--raw-calls/--no-raw-calls", default=True, help="A page for each call, or none.")
def publish(
    sweeps: tuple[str, ...],
    output: Path,
    tasks: tuple[str, ...],
    graders: bool,
    solutions: bool,
    raw_calls: bool,
) -> None:
    """Write the dashboard as a static site, of these sweeps or of all.

    \b
    Example:
      sweepyard publish demo -o site
    """
    from sweepyard.orchestrator.archive.sweeps import Archive
    from sweepyard.orchestrator.web import publish as static
    from sweepyard.orchestrator.web.site import Disclosure, Site
    from sweepyard.orchestrator.web.snapshot import Snapshot, read_snapshot

    settings = load_settings()
    archive = Archive.at(settings.archive)
    names = [archive.sweep_plan(name).name for name in sweeps] or archive.sweeps()
    snapshot = read_snapshot(archive, names, Snapshot())
    if snapshot.unreadable:
        raise BadInput("\n".join(snapshot.unreadable))
    disclosure = Disclosure(graders, solutions, raw_calls, variables=False)
    site = Site(settings, archive, snapshot, _load(tasks, settings), disclosure, live=False)
    count = static.publish(site, output, _show_progress)
    click.echo(f"Wrote {count:,} pages. Open {click.format_filename(output / 'index.html')}.")


def _load(tasks: tuple[str, ...], settings: Settings) -> "list[TaskSet]":
    from sweepyard.orchestrator.formats.sources import load_taskset

    return [load_taskset(use, base=Path.cwd(), cache=settings.cache) for use in tasks]


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port or --host."
        ) from error


def _show_progress(written: int, found: int) -> None:
    if sys.stderr.isatty():
        line = "" if written == found else f"{written:,} of {found:,} pages found so far"
        click.echo(f"\r\x1b[K{line}", nl=False, err=True)
    elif written % 1000 == 0:
        click.echo(f"{written:,} of {found:,} pages found so far", err=True)
