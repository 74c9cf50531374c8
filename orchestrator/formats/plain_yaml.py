"""YAML whose scalars stay as typed, so that the label `1.10` or `no` is never 1.1 or false."""

import json
import re
from typing import Any

import yaml

_ESCAPE = re.compile(r"(?i)\\(ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|.)")


class Unquoted(str):
    @property
    def typed(self) -> str | bool | int | float:
        """What YAML 1.2 makes of it, for where no model says which type is wanted."""
        if self.lower() in ("true", "false"):
            return self.lower() == "true"
        if re.fullmatch(r"[-+]?[0-9]{1,100}", self):
            return int(self)
        if re.fullmatch(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?", self):
            return float(self)
        return str(self)


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """libyaml scans, for speed. Python composes: deep nesting would overflow the C stack."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        unquoted = kind is yaml.ScalarNode and implicit[0]
        return "!unquoted" if unquoted and not tag.endswith((":null", ":merge")) else tag

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        # Overridden keys go at once, or merges of merges would grow exponentially.
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())


_Loader.add_constructor("!unquoted", lambda _, node: Unquoted(node.value))


def load_yaml(text: str) -> Any:
    """Raises ValueError, naming the line."""
    is_json = text.lstrip().startswith("{")
    try:
        return yaml.load(_ESCAPE.sub(_as_yaml, text) if is_json else text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" (line {error.problem_mark.line + 1})" if error.problem_mark else ""
        has_tabs = not is_json and re.search(r"^ *\t", text, re.M)
        hint = ". Indent with spaces, not tabs." if has_tabs else ""
        raise ValueError(f"{error.problem}{line}{hint}") from error
    except yaml.YAMLError as error:
        raise ValueError(str(error).splitlines()[0]) from error


def _as_yaml(escape: re.Match[str]) -> str:
    """JSON escapes an emoji as two halves, which libyaml refuses."""
    return json.loads(f'"{escape[0].lower()}"') if escape[1][1:] else escape[0]
