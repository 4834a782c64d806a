"""One HTTP exchange through the `openai` client, bounded in time and in memory."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from dgs_core.errors import EndpointError, InputError
from dgs_core.secrets import api_key, kept_secret, redact_url, scrub

if TYPE_CHECKING:
    import httpx2

OPENAI_URL = "https://api.openai.com/v1"
MAX_BODY_BYTES = 4 * 2**20

_CONNECT_SECONDS = 15.0
_THREAD_NAME = "dgs-endpoint"
_exchange = threading.local()


@dataclass(frozen=True)
class Answer:
    """An HTTP response. `body` is None where it passed `MAX_BODY_BYTES`."""

    status: int
    headers: Mapping[str, str]
    body: str | None


class _Answered(Exception):
    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Connection:
    """The endpoint's address and credentials, and a pool of connections to it.

    Attributes:
        address: The URL without credentials or query. Its path may still hold a secret.
        label: The URL as messages show it.
    """

    def __init__(self, base_url: str | None, key: str | None = None) -> None:
        import httpx2
        import openai

        self._url = (base_url or OPENAI_URL).strip()
        self.label = redact_url(self._url)
        try:
            parts = urlsplit(self._url)
            httpx2.URL(self._url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, httpx2.InvalidURL):
            is_valid = False
        if not is_valid or re.search(r"\s", self._url):
            raise InputError(
                f"The base URL {self.label!r} is malformed. Give one like "
                "http://localhost:11434/v1, with special characters in a password percent-encoded."
            )
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{path}"

        key = kept_secret(key) if key else api_key()
        if not key and parts.hostname == urlsplit(OPENAI_URL).hostname:
            raise InputError(
                "OpenAI needs a key: set OPENAI_API_KEY. For another server, pass --base-url."
            )
        if not re.fullmatch(r"[ -~]*", key):
            raise InputError(
                "OPENAI_API_KEY holds a line break or a character that no key has. Copy it again."
            )
        logging.getLogger("httpx2").addFilter(_is_from_another_thread)  # it logs whole URLs
        self._client = openai.OpenAI(
            api_key=key or "no-key",  # the SDK insists on one; local servers ignore it
            base_url=f"{parts.scheme}://{parts.netloc}{path}",
            default_query=dict(parse_qsl(parts.query, keep_blank_values=True)),
            max_retries=0,
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_take_answer]}),
        )

    def send(self, path: str, body: dict[str, Any] | None, timeout: float) -> Answer:
        """POST `body`, or GET without one. Raises `EndpointError` if no whole answer comes."""
        import httpx2
        import openai

        # The library's time-outs restart at every byte, so only a thread gives a total deadline.
        result: Future[Answer] = Future()
        arguments = (result, path, body, timeout)
        threading.Thread(target=self._run, args=arguments, name=_THREAD_NAME, daemon=True).start()
        try:
            return result.result(timeout)
        except (TimeoutError, openai.APIError, httpx2.HTTPError, OSError) as error:
            cause = (error.__cause__ if isinstance(error, openai.APIError) else None) or error
        detail = self.quote(str(cause) or type(cause).__name__)
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            raise EndpointError(
                f"Cannot connect to {self.label}: {detail}. "
                "Check that the server is running and that --base-url is right.",
                transient=not re.search("CERTIFICATE_VERIFY|WRONG_VERSION", detail),
            )
        if isinstance(cause, TimeoutError | httpx2.TimeoutException):
            message = (
                f"{self.label} did not answer within {timeout:g} s. "
                "For a slow model, raise llm.request_timeout."
            )
        else:
            message = f"The connection to {self.label} was dropped: {detail}."
        raise EndpointError(message, transient=True, maybe_billed=body is not None)

    def _run(
        self, result: Future[Answer], path: str, body: dict[str, Any] | None, timeout: float
    ) -> None:
        import openai

        _exchange.deadline = time.monotonic() + timeout
        options: openai.RequestOptions = {
            "timeout": openai.Timeout(timeout, connect=min(_CONNECT_SECONDS, timeout / 2))
        }
        try:
            if body is None:
                self._client.get(path, cast_to=str, options=options)
            else:
                self._client.post(path, cast_to=str, body=body, options=options)
        except _Answered as answered:
            result.set_result(answered.answer)
        except Exception as error:
            result.set_exception(error)

    def clean(self, text: str, *, words_too: bool = False) -> str:
        """The endpoint's text as valid UTF-8 without secrets."""
        return scrub(text.encode(errors="replace").decode(), self._url, words_too=words_too)

    def quote(self, text: str) -> str:
        """The endpoint's text as one short, printable line for a message."""
        line = " ".join(self.clean(text, words_too=True)[:400].split())
        return "".join(filter(str.isprintable, line)).rstrip(".")


def _take_answer(response: httpx2.Response) -> None:
    """Read the response here and leave: the SDK would buffer a body of any size."""
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise _Answered(Answer(response.status_code, response.headers, None))
        if time.monotonic() > _exchange.deadline:
            raise TimeoutError
    text = body.decode("utf-8-sig", errors="replace")
    raise _Answered(Answer(response.status_code, response.headers, text))


def _is_from_another_thread(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD_NAME
