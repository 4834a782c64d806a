from contextlib import ExitStack

import pytest

from support.endpoint import ScriptedEndpoint
from support.endpoint_client import KEY


@pytest.fixture
def serve(monkeypatch):
    """Starts an endpoint with a script, or with one answer for every request. Sets the key."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ExitStack() as stack:

        def start(script, **options):
            answer = script if callable(script) else lambda *_: script
            return stack.enter_context(ScriptedEndpoint(answer, **options))

        yield start
