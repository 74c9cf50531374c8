"""Everything that an attempt finds out, until it becomes the attempt's record."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import orjson

from sweepyard.orchestrator.archive import layout
from sweepyard.orchestrator.secrets import Scrubber
from sweepyard.orchestrator.settings import SandboxSettings
from sweepyard.orchestrator.spec.call import Call, Usage
from sweepyard.orchestrator.spec.flag import OF_GRADING, Flag
from sweepyard.orchestrator.spec.outcome import Ending, Fault, Outcome
from sweepyard.orchestrator.spec.result import Attempt, Change, Provenance, Seconds
from sweepyard.orchestrator.units import MB
from sweepyard.worker import flags
from sweepyard.worker.assignment import Assignment, Phase
from sweepyard.worker.bundles import Bundle
from sweepyard.worker.call_log import put_first, recorded_calls
from sweepyard.worker.environment import Additions, RunningEnvironment
from sweepyard.worker.graders.grade import Grade
from sweepyard.worker.proxy.session import Session
from sweepyard.worker.record.artifacts import write_artifacts
from sweepyard.worker.record.patch import write_patch
from sweepyard.worker.run_log import LogFile, RunLog
from sweepyard.worker.sandbox.egress import Connection

_VERSION = version("sweepyard")


class AttemptRecorder:
    def __init__(
        self, assignment: Assignment, scrubber: Scrubber, settings: SandboxSettings, worker: str
    ) -> None:
        conditions, model = assignment.plan.conditions, assignment.trial.cell.model
        self._assignment = assignment
        self._settings = settings
        self.scrubber = scrubber
        self.log = RunLog(self._log(layout.HARNESS_LOG), self._log(layout.GRADER_LOG), self._enter)
        self._connections = self._log(layout.CONNECTIONS)
        self.session: Session | None = None
        self.fault: Fault | None = None
        self.grade: Grade | None = None
        self.evidence: list[str] = []
        self._provenance: dict[str, Any] = {
            "model": model and model.use,
            "judge": conditions.judge and conditions.judge.use,
            "user_model": conditions.user_model and conditions.user_model.use,
            "task_digest": assignment.trial.task.digest,
            "worker": worker,
            "sweepyard_version": _VERSION,
        }
        self._inherited: Attempt | None = None
        self._inherited_calls: Sequence[Call] = ()
        self._workdir = ""
        self._started_at = datetime.now(UTC)
        self._seconds: dict[Phase, float] = defaultdict(float)
        self._phase: Phase = "setup"
        self._since = time.monotonic()

    def _enter(self, phase: Phase) -> None:
        now = time.monotonic()
        self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now
        self._assignment.reporter.entered(phase)

    def note_bundle(self, bundle: Bundle) -> None:
        self._provenance |= {"harness_version": bundle.version, "bundle_digest": bundle.digest}

    def follow(self, environment: RunningEnvironment, harness: Additions) -> None:
        context, spec = environment.context, environment.sandbox.spec
        environment.network.on_connection = self._note_connection
        first, sides = context.task.steps[0], environment.services.images
        images = (spec.image, *sides.values())
        limits = {
            **context.conditions.limits.model_dump(),
            **asdict(spec.limits),
            "memory_mb": spec.limits.memory_mb - harness.memory_mb,
            "harness_memory_mb": harness.memory_mb,
            "timeout": context.agent_timeout(first),
        }
        del limits["reserves_memory"]  # It decides where a trial runs, and limits nothing.
        self._workdir = spec.cwd
        self._provenance |= {
            "image": spec.image.reference,
            "image_digest": spec.image.id,
            "platform": spec.image.platform,
            "emulated": any(image.emulated for image in images),
            "image_map": dict(entry for image in images for entry in image.mapped.items()),
            "service_images": {name: image.id for name, image in sides.items()},
            "limits": {name: value for name, value in limits.items() if value},
            "network": context.policy(environment.declared, first.agent.network).mode,
        }

    def inherit(self, earlier: Attempt, calls: Sequence[Call]) -> None:
        """For a regrade, whose record says all that the earlier one did of the agent."""
        self._inherited, self._inherited_calls = earlier, calls
        if earlier.outcome.graded:
            self.log.ending = Ending(earlier.outcome, earlier.error)
        self.log.flags |= set(earlier.flags) - OF_GRADING
        kept = {"harness_version", "bundle_digest"}
        self._provenance |= earlier.provenance.model_dump(include=kept)

    def _note_connection(self, connection: Connection) -> None:
        line = {"at": datetime.now(UTC), "phase": self._phase, **asdict(connection)}
        self._connections.write(orjson.dumps(line) + b"\n")
        if not connection.allowed and self._phase != "grade":
            self.log.flags.add(Flag.REFUSED_CONNECTION)

    async def close(self) -> Attempt:
        """Completes the attempt's folder."""
        self._enter("archive")
        change = None
        try:
            change = await asyncio.to_thread(self._finish_files)
        except OSError as error:
            self.fault = Fault(Outcome.INFRA_ERROR, f"The worker cannot write: {error}")
        assignment, session, fault = self._assignment, self.session, self.fault
        outcome, reason = Ending(fault.outcome, str(fault)) if fault else self.log.ending
        evidence = [*(session.evidence if session else ()), *self.evidence]
        grade = self.grade if outcome.scored else None
        phases = {str(name): self._seconds[name] for name in ("setup", "agent", "grade")}
        phases["queue"] = assignment.queue_seconds
        agents = self._inherited or session
        if self._inherited:
            phases["agent"] = self._inherited.seconds.agent
        seconds = {**phases, "total": sum(phases.values())}
        return Attempt(
            sweep=assignment.plan.name,
            trial=assignment.trial.id,
            id=assignment.attempt,
            started_at=self._started_at,
            outcome=outcome,
            transient=bool(fault and fault.transient),
            error=reason and self.scrubber.scrub_text(reason),
            evidence=tuple(map(self.scrubber.scrub_text, evidence)),
            reward=grade.reward if grade else None,
            rewards=self.scrubber.scrub_json(grade.rewards) if grade else {},
            checks=self.scrubber.scrub_json(self.grade and self.grade.checks),
            flags=tuple(
                sorted(self.log.flags.union(*(each.flags for each in (session, grade) if each)))
            ),
            usage=agents.usage if agents else Usage(),
            effort=agents.effort if agents else None,
            dropped=agents.dropped if agents else (),
            user_usage=session.user_usage if session else Usage(),
            control_usage=session.control_usage if session else Usage(),
            judge_usage=session.judge_usage if session else Usage(),
            regraded=self._inherited is not None,
            seconds=Seconds(**{name: round(value, 3) for name, value in seconds.items()}),
            change=change,
            provenance=Provenance(**self._provenance),
        )

    def _finish_files(self) -> Change | None:
        folder = self._assignment.folder
        for log in (self.log.harness, self.log.grader, self._connections):
            log.flush()
            if log.failure:
                raise log.failure
        if not self._assignment.trial.cell.runs_solution:
            self.log.flags |= flags.of_calls(recorded_calls(folder / layout.CALLS))
        if self._inherited_calls:
            put_first(self._inherited_calls, folder / layout.CALLS)
        if not self.log.work:
            return None
        if changes := self.log.work[-1].changes:
            limit = self._settings.log_mb * MB
            write_patch(folder / layout.PATCH, changes.for_patch, self.scrubber, limit)
        cap = self._settings.artifacts_mb * MB
        path, verifier_files = folder / layout.ARTIFACTS, self.log.verifier_files
        fitted = write_artifacts(path, self.log.work, verifier_files, self.scrubber, cap)
        change = self.log.work[-1].change(self._workdir)
        if fitted and self.log.work[-1].whole:
            return change
        self.log.flags.add(Flag.ARTIFACTS_CUT)
        return change.model_copy(update={"complete": False})

    def _log(self, name: str) -> LogFile:
        return LogFile(self._assignment.folder / name, self.scrubber, self._settings.log_mb * MB)
