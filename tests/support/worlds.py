"""The real loop and methods in a world where a script states each child's score.

Nothing is run or stored, so a test can follow a method through thousands of steps.
"""

import re
from types import SimpleNamespace

from dgs_core.configure import named, to_settings
from dgs_core.encoders import make_encoder
from dgs_core.methods import method_named
from dgs_core.records import Action, Candidate, Evaluation, Failure, Program, Reply, TaskBrief
from dgs_core.search.context import Context
from dgs_core.search.loop import SearchLoop
from dgs_core.search.recorder import Job, LiveRecorder
from dgs_core.search.threads import Halt
from dgs_core.stages import ENCODE
from dgs_core.store.blobs import blob_name
from dgs_core.store.events import FORMAT, Epoch, Started, TaskRecord
from dgs_core.store.history import History
from dgs_core.store.journal import Entry

BRIEF = TaskBrief("pack", "Fill few bins.\n", "priority", "def priority(bins):\n    return bins\n")
# What a script may give in place of a score.
NO_CODE, CRASH, TIMEOUT = "no code", "exception", "timeout"


def scattered(step):
    """Different scores, in no order."""
    return round(step * 0.618034 % 1, 6)


def listed(*outcomes, then=scattered):
    return lambda step: outcomes[step] if step < len(outcomes) else then(step)


def candidate(name, score, *, parents=(), step=0, code=None, instances=None):
    evaluation = Evaluation(score, instances or (score,))
    return Candidate(name, step, Action("m1", parents), 0, Program(code or name), evaluation, None)


class _Blobs(dict):
    def put(self, data):
        self[blob_name(data)] = data
        return blob_name(data)


class World:
    """A finished search. `outcome(step)` is that child's score or failure, or a whole `Reply`.

    Attributes:
        questions: The auxiliary prompts, by step and call. The answer to each is `answer 7.1`.
        in_flight: For each step, how many earlier ones were uncommitted when it went out.
    """

    def __init__(self, method, budget, outcome=scattered, *, seed_score=0.5, **values):
        values |= {"task": "pack", "method": method, "budget": budget}
        settings = to_settings(named({"llm": "scripted", "encoder": "ngrams"} | values))
        seed = Evaluation() if seed_score is None else Evaluation(seed_score, (seed_score,) * 2)
        task = TaskRecord(BRIEF, {}, {}, (0.5, 0.5))
        started = Started(FORMAT, "world", (Epoch(0, ENCODE.name, settings),), task, seed)
        self.history = History([Entry(0.0, started)])
        self.blobs, self.encoder = _Blobs(), make_encoder
        self.requests, self.questions, self.in_flight = {}, {}, {}
        self._outcome = outcome
        journal = SimpleNamespace(append=lambda event, sync, accepted: accepted(Entry(0.0, event)))
        self._context = Context(LiveRecorder(journal, self.history, self.blobs), self, Halt())
        SearchLoop(method_named(settings.method), self._context).run(budget)
        self.children = list(self.history.candidates.values())
        self.operators = [child.action.operator for child in self.children]

    def parents(self, step):
        """As steps. The seed is -1."""
        return [self.history.candidate(p).step for p in self.children[step].action.parents]

    def prompt(self, step):
        return self.requests[step].prompt

    def request(self, step):
        """The part of a prompt between the task and the form of the answer."""
        return self.prompt(step).partition("return bins\n```\n\n")[2].rpartition("\n\nAnswer ")[0]

    def code(self, step):
        """A child, fenced as prompts show it."""
        return f"```python\n{self.children[step].program.code.strip()}\n```"

    def order(self, call, request):
        step, number = call
        if number:
            self.questions[call] = request.prompt
            return Job(None, lambda: Reply(f"<think>Hm.</think> answer {step}.{number}", "world"))
        self.requests[step], self.in_flight[step] = request, len(self._context.window)
        outcome = self._outcome(step)
        text = f"{{Idea {step}.}}\n```python\ndef priority(bins):\n    return {step}\n```"
        reply = Reply("Nothing." if outcome == NO_CODE else text, "world")
        return Job(None, lambda: outcome if isinstance(outcome, Reply) else reply)

    def evaluation(self, settings, code, trial):
        outcome = self._outcome(int(re.search(r"return (\d+)", code)[1]))
        if outcome in (CRASH, TIMEOUT):
            return Job(None, lambda: Evaluation(failure=Failure(outcome, "")))
        return Job(None, lambda: Evaluation(outcome, (outcome, outcome)))


def repeat_of(step):
    """The very code of an earlier child."""
    return Reply(f"```python\ndef priority(bins):\n    return {step}\n```", "world")
