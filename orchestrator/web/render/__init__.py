"""A page as HTML, Markdown or JSON."""

from orchestrator.web.page import Page
from orchestrator.web.render.data import to_json
from orchestrator.web.render.html import to_html
from orchestrator.web.render.links import Links
from orchestrator.web.render.markdown import to_markdown

_RENDERERS = {"html": to_html, "md": to_markdown, "json": to_json}


def render(page: Page, links: Links) -> str:
    # A file's name need not be valid UTF-8.
    return _RENDERERS[links.suffix](page, links).encode(errors="backslashreplace").decode()
