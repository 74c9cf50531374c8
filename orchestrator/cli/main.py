"""The command line's entry. A command's module is imported only when that command runs."""

import gc
import importlib
import io
import sys

import click
from click.shell_completion import CompletionItem

from sweepyard.orchestrator.archive.store import ArchiveUnavailable
from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.terminal import printable

# Each name is a click command, of that name, in that module of commands/.
_COMMANDS = {
    "run": ("run", "Run harnesses x models x tasks."),
    "status": ("status", "Show queues, workers, running trials and spend."),
    "wait": ("control", "Wait for a sweep to end."),
    "pause": ("control", "Start no more of a sweep's trials."),
    "cancel": ("control", "Stop a sweep and its running trials."),
    "resume": ("control", "Run what is pending, cancelled or worth another attempt."),
    "retry": ("control", "Run every trial that has no reward."),
    "regrade": ("rerun", "Grade archived work again, with no agent run."),
    "replay": ("rerun", "Run a sweep again on its recorded replies."),
    "fork": ("fork", "Replay a trial up to one of its calls, and go on live."),
    "list": ("listing", "List the archive's sweeps."),
    "results": ("results", "Print one row for each trial."),
    "show": ("show", "Print a trial's transcript."),
    "shell": ("shell", "Open a terminal in a task's sandbox, or in a trial's."),
    "pull": ("pull", "Download results, calls, logs and artifacts."),
    "report": ("report", "Rank harnesses and models, with intervals."),
    "scan": ("scan", "Have a model read the transcripts, and say why trials passed or failed."),
    "compare": ("compare", "Check whether one side is worse than another."),
    "serve": ("web", "Serve the dashboard."),
    "publish": ("web", "Write the dashboard as a static site."),
    "tasks": ("tasks", "List, check, create and import tasks."),
    "harness": ("harness", "List, build, check and add harnesses."),
    "builds": ("builds", "List builds, or print the whole log of one."),
    "worker": ("worker", "Take trials from a fleet's queue."),
    "doctor": ("doctor", "Check Docker, Redis, the archive and keys."),
    "gc": ("gc", "Remove Sweepyard's leftovers and caches."),
    "schema": ("schema", "Print the JSON Schema of a sweep, harness or config file."),
    "completion": ("completion", "Print a shell's completion script."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command {cmd_name!r}.{did_you_mean(cmd_name, _COMMANDS)}")
        module = importlib.import_module(
            f"sweepyard.orchestrator.cli.commands.{_COMMANDS[cmd_name][0]}"
        )
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = (name for name in _COMMANDS if name.startswith(incomplete))
        commands = [CompletionItem(name, help=_COMMANDS[name][1]) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sweepyard")
def sweepyard() -> None:
    """Find out which agent harness and model work best on your tasks.

    \b
    Example:
      sweepyard run -a baseline -m mock/solver -p starter
    """


def main() -> None:
    gc.set_threshold(100_000)  # Most of what a command makes lives to its end.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sweepyard()
    except (BadInput, ArchiveUnavailable) as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
        sys.exit(2)
    finally:
        gc.freeze()  # Or the interpreter searches all of it for garbage on its way out.
