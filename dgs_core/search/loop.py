"""The search loop: budget, window and commit order.

With a window of W, step t is decided once step t - W has committed, and sees nothing later. So the
decisions depend on the replies and scores, never on which of them came first.
"""

from functools import partial
from itertools import count

from msgspec.structs import replace

from dgs_core.extraction import extract
from dgs_core.keys import derive_seed, digest
from dgs_core.methods import makes_edits
from dgs_core.operators import FREE_EDITS, build_prompt, fenced, stand_in
from dgs_core.plurals import counted
from dgs_core.protocols import Trial
from dgs_core.records import Action, Candidate, Evaluation, Failure, Program, Reply, Request
from dgs_core.search.context import Context, InFlight, Method, Proposal
from dgs_core.search.ledger import CapReached
from dgs_core.search.recorder import Job
from dgs_core.stages import ENCODE, EVALUATE, GENERATE
from dgs_core.store.events import Committed, Decided
from dgs_core.store.history import EDITED, GIVEN, START


def _all_spent(number: float, noun: str) -> str:
    return f"The one {noun} is spent." if number == 1 else f"All {number:g} {noun}s are spent."


class SearchLoop:
    def __init__(self, method: Method, context: Context) -> None:
        self._proposals = method(context)
        self._context = context
        self._recorder = context.recorder
        self._history = context.recorder.history

    def run(self, steps: int | None = None) -> str:
        """Go on to the end, or for `steps` steps, recorded ones included. Returns why it ended."""
        context = self._context
        try:
            try:
                ending = self._take_steps(steps)
            except CapReached as reached:
                ending = str(reached)
            context.barrier()
            return ending
        except BaseException as error:
            context.halt.set(error)
            raise context.halt.cause or error from None
        finally:
            # Replies on their way are paid for: let them reach the journal.
            context.wait_for_background()

    def _take_steps(self, steps: int | None) -> str:
        context = self._context
        for step in count() if steps is None else range(steps):
            context.halt.check()
            context.step = step
            settings = self._history.settings_at(step, ENCODE.name)
            # Asking for a proposal may cost auxiliary calls, so one that cannot be used is not had.
            # The step's latest budget: a resume may have changed it while the step was under way.
            is_spent = context.samples >= self._history.settings_at(step, EVALUATE.name).budget
            if is_spent and (not makes_edits(settings) or self._history.start_at(step)):
                break
            while len(context.window) >= settings.concurrency:
                context.commit_oldest()
            if settings.max_evals is not None and not self._can_evaluate(settings.max_evals):
                return _all_spent(settings.max_evals, "evaluation")
            proposal = next(self._proposals, None)
            # A resumed step may hold a choice that was made under a larger budget.
            if proposal is None or (is_spent and proposal.action.operator not in FREE_EDITS):
                break
            decided = self._decide(step, proposal)
            context.window.append(self._start(decided, proposal))
            context.samples += decided.action.operator not in FREE_EDITS
        return self._ending()

    def _ending(self) -> str:
        samples, settings = self._context.samples, self._history.settings
        if self._history.is_tuning:
            return "Tuning ran out of versions to try."
        if samples < settings.budget:
            return f"The method ended after {samples} of {counted(settings.budget, 'sample')}."
        return _all_spent(samples, "sample")

    def _can_evaluate(self, cap: float) -> bool:
        """Each step in flight holds a whole evaluation, and gives back what it does not use."""
        context = self._context
        most = 1 + context.task.probe_share
        while context.archive.evaluations + (len(context.window) + 1) * most > cap:
            if not context.window:
                return False
            context.commit_oldest()
        return True

    def _decide(self, step: int, proposal: Proposal) -> Decided:
        def decide() -> Decided:
            if self._history.start_at(step):
                # Every method begins with samples that it merely collects, so none needs to know.
                return Decided(step, Action(START), "")
            action, brief = proposal.action, self._context.task.brief
            if proposal.edit:
                return Decided(step, action, "")
            prompt = proposal.prompt or build_prompt(brief, action.operator, self._parents(action))
            return Decided(step, action, prompt, proposal.temperature_offset)

        return self._recorder.keep(self._history.decided.get(step), decide)

    def _parents(self, action: Action) -> tuple[Program, ...]:
        return tuple(self._context.archive.programs[parent] for parent in action.parents)

    def _start(self, decided: Decided, proposal: Proposal) -> InFlight:
        # The user is told how their starting heuristics score, so those are never cut short.
        trial = None if self._history.start_at(decided.step) else proposal.trial
        seen = len(self._context.archive.candidates)
        work = partial(self._carry_out, decided, self._order(decided, proposal), trial, seen)
        is_done = decided.step in self._history.committed
        return InFlight(decided, work if is_done else self._context.begin(work))

    def _order(self, decided: Decided, proposal: Proposal) -> Job[Reply] | None:
        """None for a sample whose reply is on record."""
        step, action = decided.step, decided.action
        if start := self._history.start_at(step):
            return Job(start, lambda: Reply(start.code, GIVEN))
        if action.operator in FREE_EDITS:
            # In a fork, the decision on record may no longer be the method's.
            edit = (proposal.action == action and proposal.edit) or self._parents(action)[0]
            return Job(edit, lambda: Reply(f"{{{edit.idea}}}\n{fenced(edit.code)}\n", EDITED))
        if (step, GENERATE.name, 0) in self._history.staged:
            return None
        settings = self._history.settings_at(step, GENERATE.name)
        request = Request(
            prompt=decided.prompt,
            operator=stand_in(action.operator),
            parents=self._parents(action),
            seed=derive_seed(settings.seed, step, GENERATE.name),
            temperature=min(settings.llm.temperature + decided.temperature_offset, 2.0),
        )
        return self._context.services.order((step, 0), request)

    def _carry_out(
        self, decided: Decided, order: Job[Reply] | None, trial: Trial | None, seen: int
    ) -> Committed:
        """`seen` counts the candidates that the step knew of. The archive may have grown since."""
        step, action = decided.step, decided.action
        if order is None:
            reply = self._history.reply(step)
        else:
            reply = self._recorder.stage(GENERATE, step, lambda: order)
        name = "p" + digest(step, action, reply.text)[:10]
        sample, brief = None if action.operator in FREE_EDITS else 0, self._context.task.brief
        program = self._history.start_at(step) or extract(reply, brief, self._parents(action))
        if isinstance(program, Failure):
            return Committed(step, (Candidate(name, step, action, sample, None, None, program),))
        self._context.halt.check()
        is_known = self._context.archive.first_with_code.get(program.code, seen) < seen
        if is_known and (trial or sample is None):
            evaluation = Evaluation(share=0.0, dropped="repeat")
        else:
            prepare = partial(self._evaluation, step, program.code, trial)
            evaluation = self._recorder.stage(EVALUATE, step, prepare)
        candidate = Candidate(name, step, action, sample, program, evaluation, evaluation.failure)
        return Committed(step, (candidate,))

    def _evaluation(self, step: int, code: str, trial: Trial | None) -> Job[Evaluation]:
        settings = self._history.settings_at(step, EVALUATE.name)
        job = self._context.services.evaluation(settings, code, trial)
        if not (probe := self._context.task.probe_share):
            return job

        def with_probe() -> Evaluation:
            evaluation = job.compute()
            return replace(evaluation, share=evaluation.share + probe)

        return Job((job.inputs, probe), with_probe)
