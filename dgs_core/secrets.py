"""Keeps the API key, and any secret inside a base URL, out of what is stored or shown."""

import base64
import os
import re
from functools import lru_cache
from itertools import pairwise
from urllib.parse import quote, unquote

__all__ = ["MASK", "api_key", "kept_secret", "reason_of", "redact_url", "scrub"]

# An identifier, so that a masked program or URL still parses.
MASK = "REDACTED"

# `urlsplit` raises on some typing errors, and misreads a password that holds a slash.
_URL = re.compile(r"(\s*\w+://)?(?:(.*[^/])@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#(.*))?", re.S)
_PUBLIC_PARAMETERS = {"api-version", "api_version", "version"}
_SECRET_WORDS = {"sk", "key", "apikey", "token", "secret", "password", "auth"}
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,15}|v\d+[a-z]*\d*|[A-Za-z\d]{0,5}")
_other_keys: set[str] = set()


def api_key() -> str:
    """`OPENAI_API_KEY`, without the white space or quotes that pasting leaves around it."""
    return os.environ.get("OPENAI_API_KEY", "").strip().strip("\"'")


def kept_secret(key: str) -> str:
    """A key from another place than the environment. From now on, `scrub` masks it too."""
    _other_keys.add(key)
    return key


def redact_url(url: str) -> str:
    """The URL with its credentials, query values and token-like path segments masked."""
    return _dissect(url, api_key())[0]


def scrub(text: str, *urls: str | None, words_too: bool = False) -> str:
    """Mask the API key and the secret parts of `urls`.

    A short key that is all letters or all digits, such as `ollama`, may be an innocent part of a
    program. It is masked only with `words_too`, which is for error messages.
    """
    key = api_key()
    secrets = {key, *_other_keys}
    for url in filter(None, urls):
        redacted, parts = _dissect(url, key)
        text = text.replace(url, redacted)
        secrets.update(parts)
    spellings = {form for s in secrets for form in (s, unquote(s), quote(unquote(s), safe=""))}
    for secret in sorted(spellings, key=lambda form: (-len(form), form)):
        if _is_distinctive(secret):
            text = text.replace(secret, MASK)
        elif words_too and len(secret) >= 4:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
    return text


def reason_of(error: BaseException, *urls: str | None) -> str:
    """A library's error as a clause of one of our messages: its first line, without secrets."""
    line = scrub(str(error), *urls).strip().partition("\n")[0]
    return line[:300].rstrip(".") or type(error).__name__


def _is_distinctive(secret: str) -> bool:
    is_mixed = not secret.isalpha() and any(map(str.isalpha, secret))
    return len(secret) >= (6 if is_mixed else 12)


@lru_cache(maxsize=16)
def _dissect(url: str, key: str) -> tuple[str, tuple[str, ...]]:
    """The redacted URL, and what was taken out of it."""
    found = _URL.fullmatch(url)
    assert found
    scheme, userinfo, host, path, query, fragment = found.groups()
    secrets = []

    def mask(secret: str) -> str:
        secrets.append(secret)
        return MASK

    redacted = scheme or ""
    if userinfo:
        user, _, password = userinfo.partition(":")
        basic = f"{unquote(user)}:{unquote(password)}".encode(errors="replace")
        secrets += [password or user, base64.b64encode(basic).decode()]
        if _looks_like_token(user):
            secrets.append(user)
        redacted += f"{mask(userinfo)}@"
    if scheme and not host and not scheme.lower().startswith("http"):  # a file, as in sqlite:///
        path, redacted = "", redacted + path
    redacted += host
    segments = path.split("/")
    for before, segment in pairwise(segments):
        is_labelled = before.lower() in _SECRET_WORDS and not re.fullmatch(r"v\d+|", segment)
        redacted += "/" + (mask(segment) if is_labelled or _looks_like_token(segment) else segment)
    if query is not None:
        fields = []
        for field in query.split("&"):
            name, equals, value = field.partition("=")
            if field and name.lower() not in _PUBLIC_PARAMETERS:
                field = f"{name}={mask(value)}" if equals and value.strip("=") else mask(field)
            fields.append(field)
        redacted += "?" + "&".join(fields)
    if fragment is not None:
        redacted += "#" + (fragment and mask(fragment))
    if _is_distinctive(key):
        redacted = redacted.replace(key, MASK)
    return redacted, tuple(secrets)


def _looks_like_token(segment: str) -> bool:
    """Anything but ordinary words and versions, such as `gpt-4o-mini` or `v1beta`."""
    words = re.split(r"[-_.]", segment.strip())
    if len(words) > 1 and _SECRET_WORDS.intersection(map(str.lower, words)):
        return True
    return not all(map(_PLAIN_WORD.fullmatch, words))
