"""The candidates that a step may know of, and the pool of parents among them."""

from bisect import insort
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import combinations

from dgs_core.operators import operator_named
from dgs_core.records import Action, Candidate, Program

# A prompt shows every program of a path, so a long line of descent is cut off here.
MAX_PATH = 10


def _significant_digits(score: float) -> str:
    """Not decimals, so that "distinct" does not depend on the units."""
    return f"{score + 0.0:.9e}"


class Ranking:
    """Valid programs with distinct scores. The older of equals stays."""

    def __init__(self, rounded: Callable[[float], Hashable] = _significant_digits) -> None:
        self._rounded = rounded
        self._ranked: list[tuple[float, str]] = []
        self._seen: set[Hashable] = set()

    def add(self, candidate: Candidate) -> None:
        if candidate.score is not None and self._rounded(candidate.score) not in self._seen:
            self._seen.add(self._rounded(candidate.score))
            insort(self._ranked, (-candidate.score, candidate.id))

    def best(self, size: int) -> tuple[str, ...]:
        return tuple(program for _, program in self._ranked[:size])


class Archive:
    """Committed candidates, invalid ones included, in the order of their steps.

    Attributes:
        programs: By id, the seed's too.
        scores: Of the valid ones among them.
        first_with_code: The place in `candidates` at which each code first appears.
    """

    def __init__(self, seed: Candidate) -> None:
        self.seed = seed
        self.candidates: list[Candidate] = []
        self.programs: dict[str, Program] = {}
        self.scores: dict[str, float] = {}
        self.evaluations = 0.0
        self.first_with_code: dict[str, int] = {}
        self._scored: list[str] = []
        self._by_id: dict[str, Candidate] = {}
        self._ranking = Ranking()
        self._index(seed)

    def add(self, candidate: Candidate) -> None:
        if candidate.program:
            self.first_with_code.setdefault(candidate.program.code, len(self.candidates))
        self.candidates.append(candidate)
        self._scored += [] if candidate.score is None else [candidate.id]
        self._index(candidate)
        self._ranking.add(candidate)
        if candidate.evaluation:
            self.evaluations += candidate.evaluation.share

    def pool(self, size: int) -> tuple[str, ...]:
        """The best valid programs with distinct scores, best first. The older of equals stays."""
        return self._ranking.best(size)

    def scores_of(self, program: str) -> tuple[float, ...]:
        """By instance."""
        evaluation = self._by_id[program].evaluation
        return evaluation.instance_scores if evaluation else ()

    def instance_scores(self, latest: int) -> list[tuple[float, ...]]:
        """Those of the latest valid candidates."""
        return [self.scores_of(program) for program in self._scored[-latest:]]

    def best_first(self, programs: Iterable[str]) -> tuple[str, ...]:
        """Valid programs in the order of an action's parents. The older of equals comes first."""
        return tuple(sorted(programs, key=lambda p: (-self.scores[p], self._by_id[p].step)))

    def path(self, program: str) -> tuple[str, ...]:
        """A program and its nearest ancestors through each better parent, best first."""
        line = [program]
        while len(line) < MAX_PATH and (parents := self._by_id[line[-1]].action.parents):
            line.append(parents[0])
        distinct = {self.programs[p].code: p for p in reversed(line) if p in self.scores}
        return self.best_first(distinct.values())

    def actions(self, pool: tuple[str, ...], operators: Sequence[str]) -> tuple[Action, ...]:
        """Eq. 18, in the order that breaks ties: by operator, then by the parents' ranks."""
        actions: list[Action] = []
        for name in operators:
            operator = operator_named(name)
            if operator.along_path:
                paths = map(self.path, pool)
                actions += (Action(name, path) for path in paths if operator.takes(len(path)))
            else:
                actions += _on_every_set(name, operator.arity, pool)
        return tuple(actions)

    def _index(self, candidate: Candidate) -> None:
        self._by_id[candidate.id] = candidate
        if candidate.program:
            self.programs[candidate.id] = candidate.program
        if candidate.score is not None:
            self.scores[candidate.id] = candidate.score


@lru_cache(maxsize=16)
def _on_every_set(operator: str, arity: int, pool: tuple[str, ...]) -> tuple[Action, ...]:
    return tuple(Action(operator, parents) for parents in combinations(pool, arity))
