"""Every setting of a run, with its default and range. docs/settings.md explains them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from dgs_core.generators.settings import LlmSettings
from dgs_core.surrogates.settings import SurrogateSettings

SandboxChoice = Literal["auto", "docker", "local", "none"]
TestSets = Literal["default", "full", "none"]

DEFAULT_METHOD = "dgs-plus"


class SearchSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The outline of Algorithm 1, then the baselines' settings. See docs/methods.md."""

    initial: Annotated[int, Meta(ge=1)] = 10
    warmup: Annotated[int, Meta(ge=0)] = 10
    pool_size: Annotated[int, Meta(ge=1, le=100)] = 10
    operators: Annotated[tuple[str, ...], Meta(min_length=1)] = ("m1", "m2", "e1", "e2")
    full_update_every: Annotated[int, Meta(ge=1)] = 10

    # dgs-plus. docs/dgs-plus.md explains these.
    edits: tuple[Literal["tune", "splice"], ...] = ("tune", "splice")
    race_risk: Annotated[float, Meta(ge=0, le=0.5)] = 0.2
    least_pass_rate: Annotated[float, Meta(ge=0.05, le=1)] = 0.3
    guided: bool = True
    repairs: Annotated[float, Meta(ge=0, le=0.5)] = 0.1

    # EoH and ReEvo.
    population: Annotated[int, Meta(ge=1, le=1000)] = 10
    # ReEvo.
    first_population: Annotated[int, Meta(ge=1, le=1000)] = 30
    mutation_rate: Annotated[float, Meta(ge=0, le=10)] = 0.5
    advice: Annotated[str, Meta(max_length=10_000)] = ""
    # FunSearch. The islands are reset every so many samples, or never at 0.
    islands: Annotated[int, Meta(ge=1, le=1000)] = 10
    samples_per_prompt: Annotated[int, Meta(ge=1, le=1000)] = 4
    cluster_temperature: Annotated[float, Meta(ge=1e-12, le=1e12)] = 0.1
    reset_every: Annotated[int, Meta(ge=0)] = 0
    # MCTS-AHD.
    root_children: Annotated[int, Meta(ge=1, le=100)] = 4
    max_depth: Annotated[int, Meta(ge=1, le=100)] = 10
    exploration: Annotated[float, Meta(ge=0, le=1e6)] = 0.1


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """All that decides a run's result. Where and how it executes is not here.

    A method may have other defaults than these, so make one with `configure.to_settings`.
    """

    task: str
    method: str
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    budget: Annotated[int, Meta(ge=1, le=100_000)] = 200
    max_evals: Annotated[float, Meta(ge=1, le=1e9)] | None = None
    max_tokens: Annotated[int, Meta(ge=1, le=10**15)] | None = None
    max_cost: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 1
    encoder: str = "modernbert"
    sandbox: SandboxChoice = "auto"
    timeout: Annotated[float, Meta(gt=0, le=86_400)] | None = None
    memory_mb: Annotated[int, Meta(ge=64, le=2**20)] | None = None
    train: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    test_sets: TestSets = "default"
    options: dict[str, Any] = {}
    llm: LlmSettings = LlmSettings()
    search: SearchSettings = SearchSettings()
    surrogate: SurrogateSettings = SurrogateSettings()
