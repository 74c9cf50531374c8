"""How one round of a harness starts: its script, its variables and its files."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from string import Template

import tomli_w
from pydantic import JsonValue

from sweepyard.orchestrator.dialects import harness_dialect
from sweepyard.orchestrator.spec.harness import Harness, Recipe, Table
from sweepyard.orchestrator.spec.task import McpServer
from sweepyard.worker.backend import BUNDLE_MOUNT

CACHE = f"{BUNDLE_MOUNT}/cache"

# `$NAME`, or `${NAME:-128000}` for a number that may be unknown.
_WHOLE = re.compile(r"\$(\{(?=\w+:-))?(?P<name>\w+)(?(1):-(?P<default>\d+)\})")

# The bundle's `loader` links to glibc's, and so dangles in an image that has none.
_REFUSE_UNFIT_IMAGE = f"""\
if [ -L {BUNDLE_MOUNT}/loader ]; then
  case $([ -e {BUNDLE_MOUNT}/loader ] && getconf GNU_LIBC_VERSION 2>&1) in
    '' | 'glibc 2.1'[0-9] | 'glibc 2.2'[0-7])
      read -r built < {BUNDLE_MOUNT}/architecture
      echo "This harness needs an image for $built with glibc 2.28 or later." \\
        "The task's image has musl (as Alpine does), an older glibc or another architecture."
      exit 126
  esac
fi"""


@dataclass(frozen=True)
class Round:
    prompt: str
    number: int
    conversation: str
    model: str
    base_url: str
    token: str
    home: str
    workdir: str
    mcp_servers: tuple[McpServer, ...] = ()
    skills_dir: str | None = None
    context_window: int | None = None
    max_output_tokens: int | None = None
    translated: bool = False
    """Whether the provider speaks another dialect than the harness."""


@dataclass(frozen=True)
class Launch:
    script: str
    """For `sh -c`. It exits 126 or 127 when the harness cannot start."""
    env: dict[str, str]
    files: dict[str, bytes]
    """By absolute path. They and their folders must be the agent's to write."""


def launch(harness: Harness, turn: Round) -> Launch:
    recipe, options = harness.recipe, harness.options
    assert recipe is not None, f"{harness.label} is built in"
    env = _variables(recipe, turn)
    sweeps_skills = any(path.startswith(f"{recipe.skills}/") for path in harness.folders)
    if recipe.skills and (turn.skills_dir or sweeps_skills):
        env["SWEEPYARD_SKILLS_DIR"] = f"{turn.home}/{recipe.skills}"
    servers = {server.name: _mcp_entry(recipe, server) for server in turn.mcp_servers}
    inputs = {
        "SWEEPYARD_PROMPT_FILE": ("prompt", turn.prompt),
        "SWEEPYARD_SYSTEM_PROMPT_FILE": ("system-prompt", options.system_prompt or None),
        "SWEEPYARD_MCP_CONFIG": ("mcp.json", _json({"mcpServers": servers}) if servers else None),
    }
    files = {}
    for variable, (name, text) in inputs.items():
        if text is not None:
            env[variable] = f"{turn.home}/.sweepyard/{name}"
            files[env[variable]] = text

    values: Table = {**env, "SWEEPYARD_SYSTEM_PROMPT": options.system_prompt or ""}
    values["SWEEPYARD_MCP_SERVERS"] = dict(servers)
    values["SWEEPYARD_MCP_SERVER_LIST"] = list(servers.values())
    values |= _token_counts(turn)
    for path, template in recipe.files.items():
        if text := _serialised(path, _filled(template, values)):
            files[f"{turn.home}/{path}"] = text
    files |= {f"{turn.home}/{path}": text for path, text in options.files.items()}

    env |= {name: Template(value).safe_substitute(env) for name, value in options.env.items()}
    return Launch(
        _script(harness, recipe, turn), env, {path: text.encode() for path, text in files.items()}
    )


def _variables(recipe: Recipe, turn: Round) -> dict[str, str]:
    variables = {
        "HOME": turn.home,
        "SWEEPYARD_HARNESS_DIR": f"{BUNDLE_MOUNT}/src",
        "SWEEPYARD_CACHE_DIR": CACHE,
        "SWEEPYARD_WORKDIR": turn.workdir,
        "SWEEPYARD_MODEL": turn.model,
        "SWEEPYARD_BASE_URL": turn.base_url,
        "SWEEPYARD_API_KEY": turn.token,
        "SWEEPYARD_ROUND": str(turn.number),
        "SWEEPYARD_RESUME": "1" if turn.number > 1 else "",
        "SWEEPYARD_CONVERSATION": turn.conversation,
        "SWEEPYARD_TRANSLATED": "1" if turn.translated else "",
        **{name: str(count or "") for name, count in _token_counts(turn).items()},
    }
    for name, value in harness_dialect(recipe.api).sdk_variables.items():
        variables[name] = value.format(url=turn.base_url, token=turn.token)
    return variables


def _token_counts(turn: Round) -> dict[str, int | None]:
    window, cap = turn.context_window, turn.max_output_tokens
    return {
        "SWEEPYARD_CONTEXT_WINDOW": window,
        "SWEEPYARD_MAX_OUTPUT_TOKENS": cap,
        "SWEEPYARD_MAX_INPUT_TOKENS": window - cap if window and cap else None,
    }


def _script(harness: Harness, recipe: Recipe, turn: Round) -> str:
    lines = [_REFUSE_UNFIT_IMAGE]
    if turn.skills_dir and recipe.skills:
        lines.append(
            f'mkdir -p "$SWEEPYARD_SKILLS_DIR" && cp -RL {shlex.quote(turn.skills_dir)}/. '
            '"$SWEEPYARD_SKILLS_DIR" || exit 126'
        )
    lines.append('export SWEEPYARD_TASK_PYTHONPATH="$PYTHONPATH"')
    # The shell expands these, so that a value can build on the image's own variables.
    lines += [
        f'export {name}="{value.translate(_IN_DOUBLE_QUOTES)}"'
        for name, value in recipe.env.items()
        if name not in harness.options.env
    ]
    # Each command in bin/ takes that folder off PATH again, so the agent never sees it.
    lines += [
        f'export PATH="{BUNDLE_MOUNT}/bin:$PATH"',
        f"set -- {shlex.join(harness.options.args)}",
    ]
    return "\n".join([*lines, recipe.run])


_IN_DOUBLE_QUOTES = str.maketrans({character: f"\\{character}" for character in '"`\\'})


def _mcp_entry(recipe: Recipe, server: McpServer) -> JsonValue:
    values = server.model_dump(mode="json")
    values["argv"] = [server.command, *server.args]
    return _filled(recipe.mcp_entries[server.transport], values)


def _filled(template: JsonValue, values: Mapping[str, JsonValue]) -> JsonValue:
    """Replaces each `$name`. A string that is only that takes the value whole, of any type.

    A key whose value is unknown is left out, and so is a table that this leaves empty.
    """
    match template:
        case dict():
            filled = {str(_filled(k, values)): _filled(v, values) for k, v in template.items()}
            known = {
                key: value
                for (key, value), given in zip(filled.items(), template.values(), strict=False)
                if value is not None or given is None
            }
            return known if known or not template else None
        case list():
            return [_filled(item, values) for item in template]
        case str() if (whole := _WHOLE.fullmatch(template)) and whole["name"] in values:
            value = values[whole["name"]]
            return int(whole["default"]) if value is None and whole["default"] else value
        case str():
            return Template(template).safe_substitute(
                {name: "" if value is None else value for name, value in values.items()}
            )
    return template


def _serialised(path: str, content: JsonValue) -> str:
    if not isinstance(content, dict | list):
        return str(content or "")
    if isinstance(content, dict) and path.endswith(".toml"):
        return tomli_w.dumps(content)
    return _json(content)


def _json(content: object) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False)
