"""The `$VAR` syntax of Dockerfiles and compose files."""

import re
from collections.abc import Callable, Iterator

_MAX_LENGTH = 1_000_000
_MAX_DEPTH = 32
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_TOKEN = rf"\$(?P<bare>{_NAME})|\$\{{(?P<name>{_NAME})(?P<operator>:?[-+?]|(?=\}}))|\$\{{|."


def interpolate(
    text: str,
    lookup: Callable[[str], str | None],
    *,
    escape: str = "$",
    missing: Callable[[str], object] = lambda name: None,
) -> str:
    """A variable with neither value nor default is empty, and is reported to `missing`.

    `escape` makes a following `$` literal. Raises ValueError.
    """
    if "$" not in text:
        return text
    tokens = re.finditer(rf"(?P<escaped>{re.escape(escape)}\$)|{_TOKEN}", text, re.DOTALL)

    def pieces(depth: int, used: bool) -> Iterator[str]:
        for token in tokens:
            if token[0] == "}" and depth:
                return
            if token[0] == "${" or depth > _MAX_DEPTH:
                break
            name = token["bare"] or token["name"]
            yield variable(name, token["operator"], depth, used) if name else token[0][-1]
        else:
            if not depth:
                return
        raise ValueError(f"{text!r:.80} is not ${{NAME}}, ${{NAME:-default}} or ${{NAME:+other}}.")

    def variable(name: str, operator: str | None, depth: int, used: bool) -> str:
        value = lookup(name)
        is_set = bool(value) if operator and operator[0] == ":" else value is not None
        kind = operator[-1:] if operator else ""
        takes_word = kind == ("+" if is_set else "-")
        word = "" if operator is None else _joined(pieces(depth + 1, used and takes_word))
        if used and not is_set and kind in ("", "?"):
            missing(name)
        return word if takes_word else (value or "")

    return _joined(pieces(0, True))


def _joined(pieces: Iterator[str]) -> str:
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece)
        length += len(piece)
        if length > _MAX_LENGTH:
            raise ValueError(f"A value grows past {_MAX_LENGTH:,} characters, the limit.")
    return "".join(kept)
