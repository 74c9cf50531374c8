"""What annotations say of each entry, and what a report must say of them."""

from collections.abc import Iterator, Sequence

import polars as pl

from sweepyard.orchestrator.analysis.task_scores import Entry
from sweepyard.orchestrator.archive.frame import ANNOTATED, LABELLED_BY, annotation_keys
from sweepyard.orchestrator.archive.where import Where
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.scan import EARNED, FAIR
from sweepyard.orchestrator.wording import counted, listed

_MOST_VALUES = 10
_DOUBTS = {EARNED.key: "the pass was not earned", FAIR.key: "the task was not fair"}


class EntryValues(Entry):
    trials: int
    """How many of its trials have the annotation."""
    counts: dict[str, int]
    """For text: how many of them have each of the annotation's commonest values."""
    mean: float | None
    """For numbers."""


class Annotated(Frozen):
    key: str
    labelled_by: list[str]
    """The models that gave its values. Empty if the user did."""
    entries: list[EntryValues]

    @property
    def source(self) -> str:
        return f"model-labelled by {listed(self.labelled_by)}" if self.labelled_by else "your own"


def summaries(trials: pl.DataFrame) -> Iterator[Annotated]:
    for key in annotation_keys(trials):
        value = pl.col(ANNOTATED + key)
        having = trials.select("harness", "model", value=value).drop_nulls("value")
        if having.is_empty():
            continue
        is_text = having["value"].dtype == pl.String
        ranked = having.group_by("value").len().sort("len", "value", descending=[True, False])
        common = ranked["value"].head(_MOST_VALUES).to_list() if is_text else []
        table = having.group_by("harness", "model").agg(
            pl.len(),
            pl.lit(None) if is_text else pl.mean("value"),
            *((pl.col("value") == it).sum().alias(str(n)) for n, it in enumerate(common)),
        )
        entries = [
            EntryValues(
                harness=harness,
                model=model,
                trials=count,
                mean=mean,
                counts=dict(zip(common, counts, strict=True)),
            )
            for harness, model, count, mean, *counts in table.sort("harness", "model").rows()
        ]
        yield Annotated(key=key, labelled_by=_models(trials, key), entries=entries)


def doubts(trials: pl.DataFrame) -> Iterator[str]:
    """What a scan found that bears on the scores."""
    for key, finding in _DOUBTS.items():
        if not _models(trials, key):
            continue
        doubted = trials.filter(pl.col(ANNOTATED + key) == "no")
        for (sweep,), its in doubted.group_by("sweep", maintain_order=True):
            yield (
                f"In {counted(len(its), 'trial')}, {listed(_models(its, key))} answered that "
                f"{finding}. That is model-labelled, and changes no reward. "
                f"To see them: `sweepyard results {sweep} --where {key}=no`"
            )


def reliance(
    every: pl.DataFrame, kept: pl.DataFrame, where: Sequence[str], metric: str
) -> Iterator[str]:
    """Warns of the figures that rest on annotations."""
    if models := _models(kept, metric):
        yield f"The metric {metric} is model-labelled, by {listed(models)}."
    if where:
        keys = Where(where).annotations
        models = sorted({model for key in keys for model in _models(every, key)})
        yield (
            f"This covers only the {len(kept):,} of {counted(len(every), 'trial')} with "
            f"{', '.join(where)}{f', as model-labelled by {listed(models)}' * bool(models)}. They "
            "were picked after they ran, so these means are not the entries' scores."
        )


def _models(trials: pl.DataFrame, key: str) -> list[str]:
    if LABELLED_BY + key not in trials.columns:
        return []
    return trials[LABELLED_BY + key].drop_nulls().unique().sort().to_list()
