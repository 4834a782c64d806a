"""The checks that need no task: sandboxes, encoder and endpoint."""

from contextlib import closing

from dgs.checkup.findings import Checkup, Note, checking
from dgs.equipment import endpoint_generator
from dgs_core.config import SandboxChoice, Settings
from dgs_core.encoders import make_encoder
from dgs_core.errors import InfrastructureError
from dgs_core.methods import uses_encoder
from dgs_core.protocols import Generator
from dgs_evaluators.sandboxes import Sandbox, open_sandbox

_CONFINED: tuple[SandboxChoice, ...] = ("docker", "local")


def note_sandbox(note: Note, sandbox: Sandbox) -> None:
    if sandbox.kind == "none":
        note.warn("Programs run unconfined, with your rights. Start Docker to confine them.")
    else:
        note.ok(f"Programs run in the {sandbox.kind} sandbox.")


def check_sandboxes(checkup: Checkup, settings: Settings) -> None:
    """The one that a run would use, after a warning for each that `auto` would pass over."""
    choice = settings.sandbox
    for kind in _CONFINED if choice == "auto" else ():
        with checking(checkup, kind) as note:
            try:
                open_sandbox(kind).close()
            except InfrastructureError as error:
                note.warn(str(error))
            else:
                note.ok("This sandbox works.")
    with checking(checkup, "sandbox") as note:
        sandbox = open_sandbox(choice, trusted=settings.llm.model is None)
        with closing(sandbox):
            checkup.sandbox = sandbox.kind
            note_sandbox(note, sandbox)


def check_encoder(checkup: Checkup, settings: Settings) -> None:
    with checking(checkup, "encoder") as note:
        encoder = make_encoder(settings.encoder)
        if not uses_encoder(settings):
            note.ok("This method and budget need none.")
        elif encoder.is_at_hand:
            note.ok(f"{settings.encoder} needs no download.")
        else:
            note.warn(
                f"The first run will download {settings.encoder} from Hugging Face. "
                "--encoder ngrams needs no download."
            )


def check_endpoint(checkup: Checkup, settings: Settings, base_url: str | None) -> Generator | None:
    """The generator, even if its endpoint is down: its prices are known all the same."""
    generator = None
    with checking(checkup, "endpoint") as note:
        generator = endpoint_generator(settings, base_url)
        generator.check()
        note.ok(
            f"{settings.llm.base_url or 'OpenAI'} answers, and does not reject the key. "
            f"Whether it serves {settings.llm.model} shows at a run's first call."
        )
    return generator
