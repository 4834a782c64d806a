"""An endpoint's address and key: as people paste them, and never shown."""

import logging

import pytest

from dgs_core.errors import InputError
from support.endpoint import completion, refusal, status
from support.endpoint_client import KEY, REQUEST, client, error_from


def test_the_check_names_a_rejected_key(serve):
    error = error_from(client(serve("", models=status(401)).url).check)
    assert "OPENAI_API_KEY" in str(error) and not error.transient


def test_secrets_in_the_url_reach_the_server_but_no_reply_message_or_log(serve, caplog):
    secrets = ["p%40ss-w0rd", "Zq81LmT0pXw4Vb7c", "query-secret-1", KEY]

    def echo(index, _):
        path, headers = endpoint.calls[-1]
        text = f"{path} {headers['Authorization']} {KEY} p@ss-w0rd"
        return [completion(text, model=KEY), status(401, text), refusal(text)][index]

    endpoint = serve(echo)
    host = endpoint.url.removeprefix("http://").removesuffix("/v1")
    generator = client(f"http://me:{secrets[0]}@{host}/{secrets[1]}/v1?key={secrets[2]}")
    with caplog.at_level(logging.DEBUG):
        seen = [generator.generate(REQUEST), error_from(generator.generate, REQUEST)]
        seen.append(generator.generate(REQUEST))
    path, headers = endpoint.calls[0]
    assert path == f"/{secrets[1]}/v1/chat/completions?key={secrets[2]}"
    assert headers["Authorization"] == "Basic bWU6cEBzcy13MHJk"
    for secret in (*secrets, "p@ss-w0rd", "bWU6cEBzcy13MHJk"):
        assert secret not in f"{seen}{caplog.text}"


@pytest.mark.parametrize("pasted", [f"{KEY}\n", f"  {KEY} \r\n", f'"{KEY}"'])
def test_a_pasted_key_works(serve, monkeypatch, pasted):
    monkeypatch.setenv("OPENAI_API_KEY", pasted)
    endpoint = serve("a")
    client(endpoint.url).generate(REQUEST)
    assert endpoint.calls[0][1]["Authorization"] == f"Bearer {KEY}"


def test_a_mangled_key_is_an_input_error_that_does_not_show_it(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}…")
    with pytest.raises(InputError, match="OPENAI_API_KEY") as caught:
        client(serve("a").url)
    assert KEY not in str(caught.value)


def test_only_openai_needs_a_key(serve, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert client(serve("a").url).generate(REQUEST).text == "a"
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        client(None)


@pytest.mark.parametrize("ending", ["/", "/chat/completions", "\n"])
def test_a_pasted_url_works(serve, ending):
    endpoint = serve("a")
    client(endpoint.url + ending).generate(REQUEST)
    assert endpoint.calls[0][0] == "/v1/chat/completions"


@pytest.mark.parametrize(
    "url",
    [
        "localhost:11434",
        "ftp://h/v1",
        "http://",
        "http://h:port",
        "http://[::1",
        "http://a b/v1",
        "http://me:hunter/2@h/v1",
    ],
)
def test_a_malformed_url_is_an_input_error(url):
    with pytest.raises(InputError, match="malformed") as caught:
        client(url)
    assert "hunter" not in str(caught.value)
