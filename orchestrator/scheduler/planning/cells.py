"""Which harness runs with which model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from sweepyard.orchestrator.archive.packs import Packer
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput, did_you_mean
from sweepyard.orchestrator.formats.harnesses.catalog import catalog_folders
from sweepyard.orchestrator.formats.harnesses.options import apply_options
from sweepyard.orchestrator.formats.harnesses.resolve import resolve_harness
from sweepyard.orchestrator.scheduler.planning.model_facts import with_facts
from sweepyard.orchestrator.settings import Settings
from sweepyard.orchestrator.spec.harness import Harness, HarnessOptions
from sweepyard.orchestrator.spec.model import Model
from sweepyard.orchestrator.spec.plan import Cell
from sweepyard.orchestrator.spec.sweep import HarnessEntry, ModelEntry, Sweep


def plan_cells(sweep: Sweep, base: Path, packer: Packer, settings: Settings) -> tuple[Cell, ...]:
    """A sweep that grows keeps the catalog's recipes and the models' facts that it began with."""
    if not sweep.harnesses:
        raise BadInput("Name a harness with -a. `sweepyard harness list` shows the catalog.")
    earlier = Archive(packer.store).find_plan(sweep.name) if packer.store and sweep.name else None
    begun = earlier.cells if earlier else ()
    models = [plan_model(entry, sweep.effort, tokens=sweep.tokens) for entry in sweep.models]
    harnesses = [_harness(entry, base, packer, begun) for entry in sweep.harnesses]
    require_distinct("models", (model.label for model in models))
    require_distinct("harnesses", (harness.label for harness in harnesses))
    if any(harness.needs_model for harness in harnesses):
        known = (cell.model for cell in begun if cell.model)
        models = with_facts(models, settings, earlier=known)
    return tuple(
        Cell(harness=harness, model=model)
        for entry, harness in zip(sweep.harnesses, harnesses, strict=True)
        for model in _models_of(harness, entry.models, models)
    )


def plan_model(entry: ModelEntry, effort: str | None = None, *, tokens: bool = False) -> Model:
    provider, slash, name = entry.use.strip().partition("/")
    # A provider's model names may be case-sensitive. Our own are not.
    use = f"mock/{name.lower()}" if provider.lower() == "mock" else provider + slash + name
    chosen = {"use": use, "label": entry.label or use, "effort": entry.effort or effort}
    return Model(**dict(entry) | chosen, tokens=tokens)


def plan_optional_model(entry: ModelEntry | None) -> Model | None:
    return plan_model(entry) if entry and entry.use.lower() != "none" else None


def require_distinct(what: str, labels: Iterable[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise BadInput(
                f"Two {what} have the label {label!r}. Remove one, or tell them apart in a "
                "sweep file with {use: ..., label: ...}."
            )


def _harness(entry: HarnessEntry, base: Path, packer: Packer, begun: Iterable[Cell]) -> Harness:
    options = HarnessOptions(**{name: getattr(entry, name) for name in HarnessOptions.model_fields})
    harness = resolve_harness(
        entry.use, label=entry.label, options=options, base=base, packer=packer
    )
    earlier = next((cell.harness for cell in begun if cell.harness.label == harness.label), None)
    if earlier and _only_the_catalog_differs(harness, options, earlier):
        return earlier
    return harness


def _only_the_catalog_differs(harness: Harness, options: HarnessOptions, earlier: Harness) -> bool:
    """Whether the user asks for what they asked for before, and an upgrade changed its recipe."""
    name, _, variant = harness.use.lower().partition("@")
    if not (harness.recipe and earlier.recipe and name in catalog_folders()):
        return False
    if harness.use.lower() != earlier.use.lower():
        return False
    if variant and harness.recipe.source != earlier.recipe.source:  # A fork may have moved.
        return False
    # A sweep's `files` were merged into the recipe's: none may have changed, and none have gone.
    try:
        unchanged = apply_options(earlier.model_copy(update={"options": options})) == earlier
    except BadInput:
        return False
    return unchanged and _has_keys_of(harness.recipe.files, earlier.recipe.files)


def _has_keys_of(table: object, other: object) -> bool:
    if not (isinstance(table, dict) and isinstance(other, dict)):
        return True
    return all(key in table and _has_keys_of(table[key], other[key]) for key in other)


def _models_of(
    harness: Harness, only: Sequence[str], models: Sequence[Model]
) -> Sequence[Model | None]:
    if not harness.needs_model:
        return [None]
    if not models:
        raise BadInput(
            f"Harness {harness.label!r} needs a model. Name one with -m; mock/solver needs no key."
        )
    known = {name for model in models for name in (model.label, model.use)}
    for name in only:
        if name not in known:
            raise BadInput(
                f"Harness {harness.label!r} asks for the model {name!r}, which is not among the "
                f"sweep's models.{did_you_mean(name, known) or ' Add it there.'}"
            )
    return [model for model in models if not only or {model.label, model.use}.intersection(only)]
