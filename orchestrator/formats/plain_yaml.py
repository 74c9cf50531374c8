"""YAML whose scalars stay as typed, so that the label `1.10` or `no` is never 1.1 or false."""

import re
from typing import Any

import yaml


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
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" (line {error.problem_mark.line + 1})" if error.problem_mark else ""
        hint = ". Indent with spaces, not tabs." if re.search(r"^ *\t", text, re.M) else ""
        raise ValueError(f"{error.problem}{line}{hint}") from error
    except yaml.YAMLError as error:
        raise ValueError(str(error).splitlines()[0]) from error
