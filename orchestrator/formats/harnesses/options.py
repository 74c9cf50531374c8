"""A sweep's options for a harness, checked against what its recipe can apply."""

from pydantic import JsonValue

from orchestrator.errors import BadInput
from orchestrator.formats.user_files import parse_document, validate
from orchestrator.spec.harness import Harness, Recipe


def apply_options(harness: Harness) -> Harness:
    """A file that the recipe writes too is merged into it, so that the proxy's address stays."""
    recipe, options = harness.recipe, harness.options
    assert recipe
    if options.system_prompt and not recipe.takes_system_prompt:
        raise BadInput(
            f"{harness.label} cannot take a system_prompt: its recipe does not use "
            "$SWEEPYARD_SYSTEM_PROMPT_FILE. Remove the option, or use --extra-instruction."
        )
    if options.args and not recipe.takes_args:
        raise BadInput(
            f'{harness.label} cannot take args: its recipe\'s `run` has no "$@" to put them at. '
            "Remove the option, or add that."
        )
    shared = [path for path in options.files if isinstance(recipe.files.get(path), dict)]
    if not shared:
        return harness
    files: dict[str, JsonValue] = dict(recipe.files)
    for path in shared:
        origin = f"{harness.label}: files: {path}"
        table = parse_document(
            options.files[path], "toml" if path.endswith(".toml") else "yaml", origin
        )
        files[path] = _merged(files[path], table)
    recipe = validate(Recipe, dict(recipe) | {"files": files}, harness.label)
    rest = {path: text for path, text in options.files.items() if path not in shared}
    options = options.model_copy(update={"files": rest})
    return harness.model_copy(update={"recipe": recipe, "options": options})


def _merged(under: JsonValue, over: JsonValue) -> JsonValue:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return getattr(over, "typed", over)
