"""An LLM behind any OpenAI-compatible endpoint. docs/llm.md lists each fault and its outcome."""

from typing import Any

from dgs_core.errors import EndpointError, InputError
from dgs_core.generators.connection import MAX_BODY_BYTES, Answer, Connection
from dgs_core.generators.prices import Prices
from dgs_core.generators.responses import Complaint, dig, load, text_of, usage_of
from dgs_core.generators.settings import LlmSettings
from dgs_core.records import Failure, FailureKind, Reply, Request, Usage

__all__ = ["EndpointGenerator"]

# In this order, because some servers silently ignore the newer name.
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_CHAT_TEMPLATE_TOKENS = 256
_LEAST_OUTPUT_TOKENS = 128
_CHECK_SECONDS = 30.0
# A gateway gave up on a model that may have gone on working.
_MAYBE_BILLED_STATUSES = (502, 504, 520, 524)


class EndpointGenerator:
    """Makes single attempts; the caller retries, and reserves `ceiling` before each.

    Args:
        base_url: As the user gave it, secrets included. None is OpenAI's.
        capped: A token or cost cap is set, so no request may go out without an output limit.
        key: In place of `OPENAI_API_KEY`.

    Attributes:
        price_known: Whether `ceiling` gives a cost.
    """

    def __init__(
        self, settings: LlmSettings, *, base_url: str | None, capped: bool, key: str | None = None
    ) -> None:
        if not settings.model:
            raise InputError("An endpoint needs a model: pass --llm MODEL.")
        self._model = settings.model
        self._settings, self._capped = settings, capped
        self._connection = Connection(base_url, key)
        self._prices = Prices(settings, self._model, self._connection.address)
        self.price_known = self._prices.known
        # Learnt from the endpoint. Threads only ever add to these or lower them.
        self._rejected_limit_names: set[str] = set()
        self._rejected_temperatures: set[float] = set()
        self._output_limit = settings.max_output_tokens
        self._ignores_limit = False

    def check(self) -> None:
        """Ask for the list of models, which is free. Only silence or a rejected key fails."""
        timeout = min(_CHECK_SECONDS, self._settings.request_timeout)
        answer = self._connection.send("/models", None, timeout)
        complaint = Complaint.read(answer, load(answer.body))
        # A restricted key may be allowed to generate but not to list models.
        if answer.status == 401 and "missing scopes" not in complaint.words:
            raise self._error(complaint)

    def ceiling(self, request: Request) -> Usage:
        """No tokenizer makes more than one token of a byte."""
        prompt = len(request.prompt.encode(errors="replace")) + _CHAT_TEMPLATE_TOKENS
        output = self._reserved_output(request)
        return Usage(prompt, output, self._prices.most(prompt, output))

    def _reserved_output(self, request: Request) -> int:
        return request.max_output_tokens or self._settings.max_output_tokens

    def generate(self, request: Request) -> Reply:
        """One billable attempt. A request that is turned away for a parameter is sent again."""
        first_limit = limit = min(self._output_limit, self._reserved_output(request))
        is_models_maximum = False
        while True:  # each turn drops a parameter or lowers the limit
            body = self._body(request, limit)
            answer = self._connection.send(
                "/chat/completions", body, self._settings.request_timeout
            )
            document = load(answer.body)
            has_error = dig(document, "error") or dig(document, "choices", 0, "error")
            if answer.status < 300 and not has_error:
                if is_models_maximum:
                    self._output_limit = min(self._output_limit, limit)
                return self._reply(answer, document, limit)
            complaint = Complaint.read(answer, document)
            if complaint.is_about_request:
                name = next((name for name in _LIMIT_NAMES if name in body), None)
                smaller = name and complaint.smaller_limit(limit, exact=limit == first_limit)
                if isinstance(smaller, int) and smaller >= _LEAST_OUTPUT_TOKENS:
                    limit, is_models_maximum = smaller, not complaint.is_about_context
                    continue
                if complaint.is_content_filter:
                    return self._turned_away("refusal", "The prompt was filtered", complaint)
                if not complaint.is_about_context and self._learn(complaint, body, name):
                    limit = first_limit  # its size was not the trouble after all
                    continue
            if complaint.is_about_context:
                return self._turned_away("context_overflow", "The prompt is too long", complaint)
            raise self._error(complaint)

    def _body(self, request: Request, limit: int) -> dict[str, Any]:
        prompt = request.prompt.encode(errors="replace").decode()
        messages = [{"role": "user", "content": prompt}]
        body: dict[str, Any] = {"model": self._model, "messages": messages, "stream": False}
        if request.temperature not in self._rejected_temperatures:
            body["temperature"] = request.temperature
        names = [name for name in _LIMIT_NAMES if name not in self._rejected_limit_names]
        if self._capped and (self._ignores_limit or not names):
            raise EndpointError(
                f"{self._connection.label} {'ignores' if names else 'rejects'} the limit on a "
                "reply's length, so --max-tokens and --max-cost cannot be kept. "
                "Use another model, or limit the run with --budget alone."
            )
        if names:
            body[names[0]] = limit
        return body

    def _learn(self, complaint: Complaint, body: dict[str, Any], limit_name: str | None) -> bool:
        """Note the parameter that was rejected, if any. Some servers echo the others after it."""
        named = [n for n in (limit_name, "temperature") if n and n in body and n in complaint.words]
        if not named:
            return False
        culprit = min(named, key=complaint.words.index)
        if culprit == "temperature":
            self._rejected_temperatures.add(body[culprit])
        else:
            self._rejected_limit_names.add(culprit)
        return True

    def _reply(self, answer: Answer, document: Any, limit: int) -> Reply:
        if answer.body is None:
            message = f"The response is larger than {MAX_BODY_BYTES // 2**20} MiB."
            return Reply("", self._model, failure=Failure("too_large", message))
        choice = dig(document, "choices", 0)
        finish = dig(choice, "finish_reason")
        if not isinstance(choice, dict) or finish == "error":
            is_html = answer.body.lstrip().startswith("<")
            found = "an HTML page" if is_html else self._connection.quote(answer.body) or "nothing"
            raise EndpointError(
                f"{self._connection.label} sent no completion, but {found}. "
                "Check --base-url; it usually ends in /v1.",
                transient=True,
                maybe_billed=not is_html,
            )
        text = self._connection.clean(text_of(dig(choice, "message", "content")))
        usage = usage_of(dig(document, "usage"), self._prices, has_text=bool(text))
        if usage and usage.output_tokens > self._settings.max_output_tokens:
            self._ignores_limit = True
        failure = None
        if refusal := text_of(dig(choice, "message", "refusal")):
            failure = Failure("refusal", f"The model declined: {self._connection.quote(refusal)}.")
        elif finish in ("content_filter", "refusal"):
            failure = Failure("refusal", "The provider's content filter stopped the reply.")
        # Some servers say "stop" even when they stopped at the limit.
        at_limit = usage is not None and usage.output_tokens == limit
        truncated = at_limit or finish in ("length", "max_tokens", "model_length")
        served = self._connection.clean(text_of(dig(document, "model")))[:200] or self._model
        return Reply(text, served, usage, truncated, failure)

    def _turned_away(self, kind: FailureKind, cause: str, complaint: Complaint) -> Reply:
        failure = Failure(kind, f"{cause}: {self._connection.quote(complaint.message)}.")
        return Reply(
            "", self._model, Usage(0, 0, 0.0 if self.price_known else None), False, failure
        )

    def _error(self, complaint: Complaint) -> EndpointError:
        status, transient = complaint.status, False
        if complaint.is_out_of_quota:
            cause, fix = "says that the quota is exhausted", "Add credit to the account."
        elif status == 401:
            cause, fix = "rejected the key", "Set OPENAI_API_KEY to a key for this endpoint."
        elif status == 403:
            cause, fix = "denied access", f"Check that OPENAI_API_KEY may use {self._model!r}."
        elif status in (408, 409, 425, 429):
            cause, fix, transient = "is busy", "If it lasts, lower --concurrency.", True
        elif status < 500 and complaint.is_unknown_model:
            cause, fix = f"does not know the model {self._model!r}", "Check --llm."
        elif status >= 500 or status < 300:
            cause, fix, transient = "failed", "If it lasts, check the server.", True
        elif status < 400:
            cause, fix = "redirects elsewhere", "Give --base-url the final address, often https."
        else:
            cause, fix = "refused the request", "Check --llm, and that --base-url ends in /v1."
        detail = self._connection.quote(complaint.message)
        return EndpointError(
            f"{self._connection.label} {cause} (HTTP {status}: {detail}). {fix}",
            transient=transient,
            maybe_billed=transient and (status < 300 or status in _MAYBE_BILLED_STATUSES),
            retry_after=complaint.retry_after,
        )
