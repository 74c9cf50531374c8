"""The scheduler. Every worker has one, and the one that holds the ledger's lock acts."""

from collections.abc import Callable, Sequence

from sweepyard.orchestrator.archive.store import ArchiveUnavailable
from sweepyard.orchestrator.archive.sweeps import Archive
from sweepyard.orchestrator.errors import BadInput
from sweepyard.orchestrator.scheduler.ledger import Ledger, Survey
from sweepyard.orchestrator.scheduler.placement import Placement, obstacle
from sweepyard.orchestrator.scheduler.queue import Queue
from sweepyard.orchestrator.scheduler.revisions import UnknownPlan, plan_at
from sweepyard.orchestrator.scheduler.status import Advert, Lease, SweepStatus
from sweepyard.orchestrator.scheduler.stopping.open_questions import OpenQuestions

_IDLE_SLOTS = (
    "Some slots are idle until earlier trials end: with --until, a sweep runs only a little "
    "ahead of what it has judged."
)


class Scheduler:
    def __init__(
        self, name: str, ledger: Ledger, archive: Archive, send: Callable[[Lease], None]
    ) -> None:
        self._name, self._ledger, self._archive, self._send = name, ledger, archive, send
        self._queues: dict[tuple[str, float], Queue] = {}
        self._questions = OpenQuestions(ledger, archive)
        self._adverts: tuple[str, list[Advert]] = ("", [])
        self._reviewed_at = 0.0
        self.survey: Survey | None = None
        """The latest, while this scheduler is the one that acts."""

    def step(self) -> bool:
        """Fills every free slot that it can. False if another scheduler holds the lock."""
        # A step that fails may have drawn trials that it never leased, so it leaves no queues.
        earlier, self._queues, self.survey = self._queues, {}, None
        self.survey = survey = self._ledger.survey(self._name)
        if not survey:
            return False
        if survey.in_grace:
            return True
        if survey.workers_version != self._adverts[0]:
            self._adverts = survey.workers_version, self._ledger.adverts()
        heard = survey.heard_within(self._ledger.timing.silence)
        live = [each for each in self._adverts[1] if each.name in heard]
        queues = self._open_queues(survey, {} if survey.new_leader else earlier)
        placement = Placement(survey, live, queues)
        if leases := list(placement.leases()):
            for lease in self._ledger.grant(self._name, leases):
                self._send(lease)
        if survey.now - self._reviewed_at >= self._ledger.timing.beat:
            self._reviewed_at = survey.now
            for name, queue in list(queues.items()):
                if not self._review(survey.sweeps[name], queue, live, placement):
                    del queues[name]
        self._queues = {(name, survey.sweeps[name].opened_at): queues[name] for name in queues}
        return True

    def _open_queues(
        self, survey: Survey, earlier: dict[tuple[str, float], Queue]
    ) -> dict[str, Queue]:
        queues = {}
        running = [sweep for sweep in survey.sweeps.values() if sweep.state == "running"]
        self._questions.keep_only(running)
        for sweep in running:
            try:
                queue = earlier.get((sweep.name, sweep.opened_at)) or self._new_queue(sweep)
                if sweep.decision:
                    queue.limits = self._questions.limits(sweep, queue.plan)
            except ArchiveUnavailable as error:
                self._ledger.block(sweep.name, str(error))
            except (UnknownPlan, BadInput) as error:
                self._ledger.give_up(sweep, str(error))
            else:
                if (sweep.name, sweep.opened_at) in earlier:
                    for number in survey.due.get(sweep.name, ()):
                        queue.put_back(number)
                queues[sweep.name] = queue
        return queues

    def _new_queue(self, sweep: SweepStatus) -> Queue:
        plan = plan_at(self._archive, sweep.name, sweep.revision)
        order = self._questions.order(sweep, plan) if sweep.decision else None
        if not order and plan.conditions.policy_version:  # A trainer waits for whole groups.
            order = plan.rows_by_task()
        return Queue(plan, self._ledger.bitmaps(sweep.name).taken, order)

    def _review(
        self, sweep: SweepStatus, queue: Queue, live: Sequence[Advert], placement: Placement
    ) -> bool:
        """Says what holds the sweep up. False if its queue has lost track of some trials."""
        obstacles = [obstacle(lane.needs, live, sweep.refused) for lane in queue.lanes]
        blocked = next(filter(None, obstacles), None)
        waits_to_be_judged = not obstacles and queue.holds_back
        if waits_to_be_judged and placement.has_slot_for(sweep):
            blocked = _IDLE_SLOTS
        if blocked != sweep.blocked:
            self._ledger.block(sweep.name, blocked)
        all_refused = obstacles and set(obstacles) <= set(sweep.refused.values())
        if all_refused and not placement.running(sweep):
            self._ledger.give_up(sweep, blocked)
        is_busy = waits_to_be_judged and placement.running(sweep) > 0
        return bool(obstacles) or is_busy or not sweep.queued
