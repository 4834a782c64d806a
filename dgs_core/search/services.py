"""The generator, encoder and evaluator of a live run, as cacheable jobs."""

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from dgs_core.config import Settings
from dgs_core.errors import InfrastructureError
from dgs_core.methods import uses_encoder
from dgs_core.protocols import Encoder, Evaluator, Generator, Trial
from dgs_core.records import Evaluation, Reply, Request
from dgs_core.search.ledger import Ledger
from dgs_core.search.recorder import Job, LiveRecorder
from dgs_core.search.threads import Halt, in_background
from dgs_core.store.accounts import Call
from dgs_core.store.blobs import Blobs


def evaluation_job(evaluator: Evaluator, code: str) -> Job[Evaluation]:
    return Job((code, evaluator.fingerprint), lambda: evaluator.evaluate(code))


def trial_job(evaluator: Evaluator, encoder: Encoder, code: str, trial: Trial) -> Job[Evaluation]:
    inputs = code, evaluator.fingerprint, encoder.fingerprint, trial.inputs
    return Job(inputs, lambda: trial.run(code, evaluator, encoder))


class LiveServices:
    """Whatever is still to be done comes after the last change of settings, so one of each does."""

    def __init__(
        self,
        generator: Generator,
        encoder: Encoder,
        evaluator: Evaluator,
        blobs: Blobs,
        recorder: LiveRecorder,
        halt: Halt,
    ) -> None:
        self.blobs = blobs
        self._encoder = encoder
        self._encodes_ahead = uses_encoder(recorder.history.settings)
        self._evaluator = evaluator
        self._halt = halt
        self._history = recorder.history
        self._ledger = Ledger(generator, recorder, halt)

    def encoder(self, name: str) -> Encoder:
        return self._encoder

    def order(self, call: Call, request: Request) -> Job[Reply]:
        reserved = self._ledger.reserve(call, request)
        llm = self._history.settings.llm
        # The same prompt must draw a new sample from an LLM. The built-in generator has no other
        # source of chance than the request's seed.
        source = (self._history.run_id, call, llm) if llm.model else self._history.started.task
        return Job((source, reserved), lambda: self._ledger.buy(call, reserved))

    def evaluation(self, settings: Settings, code: str, trial: Trial | None) -> Job[Evaluation]:
        if self._encodes_ahead:
            # The encoder remembers it, so the encode stage will have little or nothing to wait for.
            in_background(lambda: self._encoder.encode([code]), self._halt, daemon=False)
        job = evaluation_job(self._evaluator, code)
        job = trial_job(self._evaluator, self._encoder, code, trial) if trial else job
        # A lost container or worker is replaced at the next attempt, if that can be done at all.
        retrying = Retrying(
            retry=retry_if_exception_type(InfrastructureError),
            stop=stop_after_attempt(3),
            wait=wait_exponential(),
            sleep=self._halt.sleep,
            reraise=True,
        )
        return Job(job.inputs, lambda: retrying(job.compute))
