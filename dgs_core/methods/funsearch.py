"""FunSearch (Romera-Paredes et al., 2024): islands of programs, clustered by their scores."""

import math
import re
from collections.abc import Iterator, Sequence
from random import Random

from dgs_core.methods.selection import arrivals
from dgs_core.operators import fenced, sample_prompt
from dgs_core.records import Action, Candidate, Program, TaskBrief
from dgs_core.search.context import Context, Proposal

PARENTS = 2
# An island's temperature falls to zero over this many programs, and then starts again.
COOLING_PERIOD = 30_000


def cluster_weights(scores: Sequence[float], temperature: float, registered: int) -> list[float]:
    """A softmax, before its division. Taken from the best score, so that it cannot overflow."""
    cooled = temperature * (1 - registered % COOLING_PERIOD / COOLING_PERIOD)
    best = max(scores)
    return [math.exp((score - best) / cooled) for score in scores]


def length_weights(lengths: Sequence[int]) -> list[float]:
    shortest, longest = min(lengths), max(lengths)
    return [math.exp((shortest - length) / (longest + 1e-6)) for length in lengths]


class Cluster:
    """Programs with the same score on every instance."""

    def __init__(self, score: float) -> None:
        self.score = score
        self.programs: list[str] = []
        self.lengths: list[int] = []


class Island:
    def __init__(self, founder: Candidate) -> None:
        self.best = founder
        self.best_score = -math.inf
        self._clusters: dict[tuple[float, ...], Cluster] = {}
        self._registered = 0
        self.register(founder)

    def register(self, candidate: Candidate) -> None:
        score, evaluation, program = candidate.score, candidate.evaluation, candidate.program
        if score is None or evaluation is None or program is None:
            return
        cluster = self._clusters.setdefault(evaluation.instance_scores, Cluster(score))
        cluster.programs.append(candidate.id)
        cluster.lengths.append(len(program.code))
        self._registered += 1
        if score > self.best_score:
            self.best, self.best_score = candidate, score

    def draw(self, random: Random, temperature: float) -> list[str]:
        """One program from each of two different clusters, as far as there are any."""
        clusters, drawn = list(self._clusters.values()), list[str]()
        while clusters and len(drawn) < PARENTS:
            weights = cluster_weights([c.score for c in clusters], temperature, self._registered)
            cluster = clusters.pop(random.choices(range(len(clusters)), weights)[0])
            drawn += random.choices(cluster.programs, length_weights(cluster.lengths))
        return drawn


def reset(random: Random, islands: list[Island]) -> None:
    """Refound each island of the worse half with a survivor's best program. Ties fall by lot."""
    places = random.sample(range(len(islands)), len(islands))
    places.sort(key=lambda place: islands[place].best_score)
    half = len(islands) // 2
    for place in places[:half]:
        islands[place] = Island(islands[random.choice(places[half:])].best)


def funsearch(context: Context) -> Iterator[Proposal]:
    """No barrier: as in the original, a prompt is made from the programs that have come back."""
    islands: list[Island] = []
    homes: dict[int, int] = {}
    new, last_reset = arrivals(context), 0
    while True:
        search = context.settings.search
        islands += (Island(context.archive.seed) for _ in range(search.islands - len(islands)))
        for child in new():
            islands[homes.pop(child.step)].register(child)
        if search.reset_every and context.step - last_reset >= search.reset_every:
            last_reset = context.step - context.step % search.reset_every
            reset(context.random("reset"), islands)
        random = context.random("parents")
        home = random.randrange(search.islands)
        proposal = _propose(context, islands[home].draw(random, search.cluster_temperature))
        for _ in range(search.samples_per_prompt):
            homes[context.step] = home
            yield proposal


def _propose(context: Context, drawn: Sequence[str]) -> Proposal:
    if not drawn:
        return Proposal(Action("i1"))
    parents = context.archive.best_first(drawn)
    versions = [context.archive.programs[parent] for parent in reversed(parents)]
    action = Action("m1" if len(parents) == 1 else "e2", parents)
    return Proposal(action, next_version_prompt(context.task.brief, versions))


def next_version_prompt(brief: TaskBrief, versions: Sequence[Program]) -> str:
    """`versions` come worst first."""
    if brief.form == "file":
        opening = "Here are its versions so far. A later version is a better one."
        blocks = [fenced(version.code) for version in versions]
        return sample_prompt(brief, [opening, *blocks, "Write an improved version of the last."])
    name, count = brief.function_name, len(versions)
    blocks = [fenced(_as_version(version.code, name, n)) for n, version in enumerate(versions)]
    return sample_prompt(
        brief,
        [
            "Here are its versions so far. A higher number is a better version.",
            *blocks,
            f"Write `{name}_v{count}`, an improved version of `{name}_v{count - 1}`.",
        ],
        f"Answer with one Python code block: the complete {brief.form} `{name}_v{count}` and every "
        "import and helper that it needs. It cannot call the earlier versions.",
    )


def _as_version(code: str, name: str, number: int) -> str:
    """Rename the definition and its calls, but no variable or method of the same name."""

    def renamed(match: re.Match[str]) -> str:
        # A program may have kept an earlier version as a helper, under a name that we need.
        return f"{name}_helper{match[1]}" if match[1] else f"{name}_v{number}"

    is_class = re.search(rf"^class {name}\b", code, re.MULTILINE)
    follower = "[(:]" if is_class else r"\("
    return re.sub(rf"(?<![\w.]){name}(?:_v(\d+))?(?=\s*{follower})", renamed, code)
