"""What each of `pull`'s formats writes for a trial, and for the whole."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.archive.files import VERIFIER, AttemptFiles, packed_task
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.archive.trees import Caps
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.spec.names import NAME
from sweepyard.orchestrator.spec.plan import Plan
from sweepyard.orchestrator.spec.result import Result
from sweepyard.orchestrator.transcripts import atif, harbor_job, predictions, training
from sweepyard.orchestrator.transcripts.conversation import threads_of
from sweepyard.orchestrator.transcripts.sequences import rollout_of
from sweepyard.orchestrator.wording import causes, counted

RESULT = "result.json"
_ABOUT_A_TRIAL = {"sweep", "trial", "taskset", "task", "harness", "model", "reward", "flags"}

Picked = list[tuple[Plan, list[Result]]]


@dataclass
class Export:
    archive: Archive
    root: Path
    caps: Caps
    several_sweeps: bool
    summary: str | None = None
    """What there is to say of the whole, once it is finished."""

    proof = RESULT
    """A file that a trial's folder has only once this format is in it."""

    def check(self, plan: Plan) -> None:
        """Raises BadInput for a sweep that cannot be given in this format."""

    def wants(self, result: Result) -> bool:
        return True

    def folder(self, result: Result) -> Path:
        """Sweeps of the same tasks have the same trial ids."""
        return self.root / (
            f"{result.sweep}__{result.trial}" if self.several_sweeps else result.trial
        )

    def result(self, plan: Plan, result: Result) -> Any:
        """The content of result.json."""
        return result.model_dump(mode="json")

    def write(self, plan: Plan, result: Result, folder: Path) -> list[str]:
        """Fills an empty folder, and returns a warning for each thing that is cut short."""
        raise NotImplementedError

    def finish(self, picked: Picked) -> list[str]:
        return []

    def _files(self, result: Result) -> AttemptFiles:
        return AttemptFiles.of(self.archive.store, result)


class Raw(Export):
    proof = "calls.jsonl"

    def write(self, plan: Plan, result: Result, folder: Path) -> list[str]:
        files = self._files(result)
        warnings = self._attempt(files, folder)
        others = self.archive.attempts(result.sweep, result.trial) if result.attempts > 1 else []
        for other in others:
            if other.id != result.attempt and NAME.fullmatch(other.id):
                (place := folder / "other-attempts" / other.id).mkdir(parents=True, exist_ok=True)
                warnings += self._attempt(replace(files, attempt=other.id), place)
        return warnings

    def _attempt(self, files: AttemptFiles, folder: Path) -> list[str]:
        with (folder / self.proof).open("wb") as lines:
            for call in files.calls():
                fields = call.model_dump(mode="json", exclude={"request", "response"})
                fields |= {"request": call.request, "response": call.response}
                lines.write(orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE))
        warnings = files.unpack_artifacts(folder, self.caps)
        for name in (
            layout.RECORD,
            layout.HARNESS_LOG,
            layout.GRADER_LOG,
            layout.CONNECTIONS,
            layout.PATCH,
        ):
            warnings += files.copy(name, folder / name, self.caps)
        if not (patch := folder / layout.PATCH).stat().st_size:
            patch.unlink()  # An older attempt has none, whatever it changed.
        return warnings


class Atif(Export):
    proof = atif.TRAJECTORY

    def write(self, plan: Plan, result: Result, folder: Path) -> list[str]:
        atif.write_trajectory(result, threads_of(self._files(result).calls()), folder)
        return []


class Harbor(Export):
    proof = "config.json"

    def folder(self, result: Result) -> Path:
        return self.root / result.sweep / result.trial

    def result(self, plan: Plan, result: Result) -> Any:
        return harbor_job.trial_result(plan, result)

    def write(self, plan: Plan, result: Result, folder: Path) -> list[str]:
        files = self._files(result)
        (folder / self.proof).write_bytes(json_file(harbor_job.trial_config(plan, result)))
        (folder / "agent").mkdir()
        atif.write_trajectory(result, threads_of(files.calls()), folder / "agent")
        warnings = files.unpack_artifacts(folder, self.caps)
        self._move_steps(result, folder)
        reward, output = folder / VERIFIER / "reward.txt", folder / VERIFIER / "test-stdout.txt"
        for ours in (reward, output):
            remove(ours)
        if result.reward is not None:
            reward.write_text(f"{result.reward}\n")
        return [
            *files.copy(layout.HARNESS_LOG, folder / "trial.log", self.caps),
            *files.copy(layout.GRADER_LOG, output, self.caps),
            *warnings,
        ]

    def _move_steps(self, result: Result, folder: Path) -> None:
        """Harbor keeps what a named step's tests wrote in steps/NAME/verifier."""
        written = [path for path in (folder / VERIFIER).iterdir() if path.is_dir()]
        digest = result.provenance.task_digest
        task = packed_task(self.archive.store, digest) if written and digest else None
        for path in written:
            if task and any(step.name == path.name for step in task.steps):
                (step := folder / "steps" / path.name).mkdir(parents=True)
                path.rename(step / VERIFIER)

    def finish(self, picked: Picked) -> list[str]:
        for plan, results in picked:
            (job := self.root / plan.name).mkdir(exist_ok=True)
            (job / "config.json").write_bytes(json_file(harbor_job.job_config(plan)))
            (job / RESULT).write_bytes(json_file(harbor_job.job_result(plan, results)))
        return []


class _Gathered(Export):
    """Gives one file of lines, and an index.

    Each trial's lines wait in a folder of their own, so that a broken pull can go on.
    """

    def folder(self, result: Result) -> Path:
        return self._parts / result.sweep / result.trial

    @property
    def index(self) -> str:
        return self.proof.replace(".jsonl", ".index.jsonl")

    @contextmanager
    def _gathering(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        self._parts.mkdir(exist_ok=True)
        with (
            (self._parts / ".whole").open("wb") as whole,
            (self._parts / ".index").open("wb") as index,
        ):
            yield whole, index
        Path(index.name).replace(self.root / self.index)
        Path(whole.name).replace(self.root / self.proof)
        shutil.rmtree(self._parts)

    @property
    def _parts(self) -> Path:
        return self.root / f".{Path(self.proof).stem}-parts"


class OpenAi(_Gathered):
    proof = "train.jsonl"

    def wants(self, result: Result) -> bool:
        return result.reward is not None and result.model is not None and not result.mock

    def write(self, plan: Plan, result: Result, folder: Path) -> list[str]:
        examples = training.examples(threads_of(self._files(result).calls()))
        with (folder / self.proof).open("wb") as lines:
            lines.writelines(orjson.dumps(each) + b"\n" for each in examples)
        return []

    def finish(self, picked: Picked) -> list[str]:
        count = 0
        with self._gathering() as (whole, index):
            for result in (each for _, results in picked for each in results):
                # A vendor may refuse a line with keys that it does not know.
                about = result.model_dump(mode="json", include=_ABOUT_A_TRIAL)
                for line in (self.folder(result) / self.proof).read_bytes().splitlines(True):
                    whole.write(line)
                    index.write(orjson.dumps({"line": (count := count + 1), **about}) + b"\n")
        reason = "it leaves out mock models, and trials with no reward or no model call"
        return [f"{self.proof} is empty: {reason}."] if not count else []


class Tokens(_Gathered):
    proof = "rollouts.jsonl"

    def check(self, plan: Plan) -> None:
        if not any(cell.model and cell.model.tokens for cell in plan.cells):
            raise BadInput(
                f"Sweep {plan.name!r} has no token ids, and they cannot be made from its text. "
                "Run it again with --tokens."
            )

    def wants(self, result: Result) -> bool:
        return result.model is not None

    def write(self, plan: Plan, result: Result, folder: Path) -> list[str]:
        calls = [] if result.reward is None else self._files(result).calls()
        rollout = rollout_of(result, calls)
        about = result.model_dump(mode="json", include={*_ABOUT_A_TRIAL, "repeat", "outcome"})
        about["policy_version"] = plan.conditions.policy_version
        with (folder / self.proof).open("wb") as lines:
            for number, sequence in enumerate(rollout.sequences, 1):
                lines.write(orjson.dumps({**about, "sequence": number, **vars(sequence)}) + b"\n")
        about["sequences"] = len(rollout.sequences)
        about["breaks"] = Counter(filter(None, (it.break_reason for it in rollout.sequences)))
        about["inexact_calls"] = {str(seq): why for seq, why in rollout.inexact_calls.items()}
        (folder / self.index).write_bytes(orjson.dumps(about) + b"\n")
        return []

    def finish(self, picked: Picked) -> list[str]:
        sequences, unscored, inexact, breaks = 0, 0, 0, Counter[str]()
        with self._gathering() as (whole, index):
            for folder in (self.folder(each) for _, results in picked for each in results):
                whole.write((folder / self.proof).read_bytes())
                index.write(line := (folder / self.index).read_bytes())
                about = orjson.loads(line)
                sequences += about["sequences"]
                unscored += about["reward"] is None
                inexact += len(about["inexact_calls"])
                breaks.update(about["breaks"])
        self.summary = f"{self.proof} has {counted(sequences, 'sequence')}."
        self.summary += f" Breaks: {causes(breaks)}." if breaks else ""
        left_out = {
            f"{counted(unscored, 'trial')} with no reward": unscored,
            f"{counted(inexact, 'call')} whose ids are not exact": inexact,
        }
        return [
            f"{self.proof} leaves out {what}. See {self.index}."
            for what, count in left_out.items()
            if count
        ]


class SweBench(Export):
    proof = predictions.PREDICTION

    def write(self, plan: Plan, result: Result, folder: Path) -> list[str]:
        return predictions.write_prediction(result, self._files(result), folder, self.caps.size)

    def finish(self, picked: Picked) -> list[str]:
        trials = ((each, self.folder(each)) for _, results in picked for each in results)
        return predictions.gather_predictions(trials, self.root)


FORMATS: dict[str, type[Export]] = {
    "raw": Raw,
    "atif": Atif,
    "harbor": Harbor,
    "openai": OpenAi,
    "swebench": SweBench,
    "tokens": Tokens,
}


def json_file(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
