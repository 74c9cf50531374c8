"""A page as HTML. The template escapes everything but what Pygments has escaped already."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import jinja2
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from sweepyard.orchestrator.web import addresses
from sweepyard.orchestrator.web.page import Link, Page, Record, as_value, in_words, sort_key
from sweepyard.orchestrator.web.render import charts
from sweepyard.orchestrator.web.render.links import Links

ASSETS = Path(__file__).parent.with_name("assets")
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'"
)

_MENU = (
    Link("Sweeps", addresses.HOME),
    Link("Tasks", addresses.TASKS),
    Link("Harnesses", addresses.HARNESSES),
    Link("Compare", addresses.COMPARE),
    Link("Fleet", addresses.FLEET),
)
_HIGHLIGHTED = {"py", "sh", "json", "toml", "yaml", "md", "js", "sql", "diff"}
_HIGHLIGHT_UP_TO = 20_000
_JSON_UP_TO = 100_000
"""Its lexer is several times as fast as the others."""
_NAMING = (
    "sweep",
    "trial",
    "taskset",
    "task",
    "harness",
    "model",
    "entry",
    "a",
    "b",
    "worker",
    "cause",
)
_COMMAND = re.compile(r"`(sweepyard [^`\n]+|\w+)`")


def to_html(page: Page, links: Links) -> str:
    top = (page.trail[0].address if page.trail else links.here).path
    menu = [link._replace(current=link.address.path == top) for link in _MENU]
    return _TEMPLATES.get_template("page.html").render(
        page=page, links=links, menu=menu, paired=_paired(page)
    )


def _paired(page: Page) -> set[str]:
    """The sections that stand two abreast. One with no partner takes the whole width."""
    runs = (list(run) for half, run in groupby(page.sections, lambda each: each.half) if half)
    return {section.key for run in runs for section in run[: len(run) // 2 * 2]}


def _numeric_keys(rows: Sequence[Record]) -> set[str]:
    return {
        key for row in rows for key, cell in row.items() if as_value(cell).look.startswith("number")
    }


def _row_key(row: Record) -> str:
    """What a refresh knows a row by, wherever it has moved to."""
    return " ".join(str(as_value(row[key]).data) for key in _NAMING if key in row)


def _with_commands(text: str) -> Markup:
    """Sets what is between backticks as code."""
    parts = enumerate(_COMMAND.split(text))
    return Markup().join(Markup("<code>{}</code>").format(it) if n % 2 else it for n, it in parts)


@lru_cache(maxsize=256)
def _coloured(code: str, language: str) -> str:
    lexer = language.rpartition(".")[2]
    if lexer not in _HIGHLIGHTED or len(code) > (
        _JSON_UP_TO if lexer == "json" else _HIGHLIGHT_UP_TO
    ):
        return code
    return Markup(highlight(code, get_lexer_by_name(lexer), HtmlFormatter(nowrap=True)))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"addresses": addresses, "charts": charts, "policy": CONTENT_POLICY}
_TEMPLATES.filters |= {
    "as_value": as_value,
    "coloured": _coloured,
    "in_words": in_words,
    "with_commands": _with_commands,
    "numeric_keys": _numeric_keys,
    "row_key": _row_key,
    "sort_key": sort_key,
    "kind": lambda block: type(block).__name__,
}
