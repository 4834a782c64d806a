"""The real endpoint generator, for tests that point it at a scripted server."""

import pytest

from dgs_core.errors import EndpointError
from dgs_core.generators.endpoint import EndpointGenerator
from dgs_core.generators.settings import LlmSettings
from dgs_core.records import Request

KEY = "sk-test-4f9a8b7c6d5e4f3a"
REQUEST = Request("Write a heuristic.", "i1", (), seed=1, temperature=0.7)


def client(url, capped=False, model="scripted", **options):
    return EndpointGenerator(LlmSettings(model=model, **options), base_url=url, capped=capped)


def error_from(call, *arguments):
    with pytest.raises(EndpointError) as caught:
        call(*arguments)
    return caught.value
