"""`gp_ucb`: the offline study of representations."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from dgs.api.searching import given_values
from dgs.attending import attended
from dgs.progress import Progress
from dgs_core.config import SandboxChoice
from dgs_core.encoders import AUTO, BEHAVIOUR
from dgs_core.errors import InputError
from dgs_core.offline.result import SETTINGS, Design, GpUcbResult, bears_on_result
from dgs_core.store.workspace import StrPath, Workspace


@attended
def gp_ucb(
    task: StrPath,
    pool: StrPath | Sequence[StrPath],
    *,
    starts: int | None = None,
    reveals: int | None = None,
    initial: int | None = None,
    encoder: str | None = None,
    sandbox: SandboxChoice | None = None,
    timeout: float | None = None,
    train: Sequence[StrPath] | None = None,
    seed: int | None = None,
    set: Mapping[str, Any] | None = None,
    engine: str | None = None,
    workspace: StrPath | None = None,
    progress: Progress | None = None,
) -> GpUcbResult:
    """Compare representations by how soon GP-UCB finds the best program of a fixed pool.

    `pool` names runs, packs, and folders of `.py` files. Each of `starts` searches (30) is given
    `initial` random programs (5) and then chooses `reveals` more (40).

    Raises:
        InputError: An argument is wrong, or the pool has too few valid programs.
    """
    from dgs.engines import engine_named
    from dgs_core.configure import to_settings

    values = given_values(
        set,
        task=os.fspath(task),
        encoder=encoder,
        sandbox=sandbox,
        timeout=timeout,
        train=train,
        seed=seed,
    )
    if idle := [name for name in values if not bears_on_result(name)]:
        raise InputError(
            f"{idle[0]} has no effect on this study. It takes --starts, --reveals and --initial, "
            f"and the settings {', '.join(SETTINGS[1:])}, options.NAME and surrogate.NAME."
        )
    # The representation that is learned here is the paper's, and so is its encoder.
    settings = to_settings(values | {"method": "dgs"})
    design = _design(starts=starts, reveals=reveals, initial=initial)
    if settings.encoder in (AUTO, BEHAVIOUR):
        raise InputError(
            "This study always includes behaviour. --encoder names one that reads text."
        )
    sources = [pool] if isinstance(pool, str | os.PathLike) else pool
    names, place = [os.fspath(source) for source in sources], Workspace(workspace)
    engine = engine_named(engine or "prefect")
    from dgs.offline.conduct import conduct

    return conduct(settings, design, names, engine, place, progress or Progress())


def _design(**sizes: object) -> Design:
    checked = {}
    for field in msgspec.structs.fields(Design):
        if (size := sizes[field.name]) is not None:
            try:
                checked[field.name] = msgspec.convert(size, field.type, strict=False)
            except msgspec.ValidationError:
                limits = field.type.__metadata__[0]
                raise InputError(
                    f"--{field.name} cannot be {size!r}. "
                    f"Give a whole number from {limits.ge} to {limits.le}."
                ) from None
    return Design(**checked)
