import gzip
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgs_core.errors import EndpointError
from dgs_core.records import Reply, Request, Usage
from support.endpoint import (
    Raw,
    ScriptedEndpoint,
    completion,
    delay,
    drop,
    hang,
    html,
    no_choices,
    no_usage,
    raw_json,
    refusal,
    status,
    trickle,
    truncated,
)
from support.endpoint_client import REQUEST, client, error_from


def test_a_reply_carries_its_text_model_and_exact_bill(serve):
    endpoint = serve(completion("12345678", model="scripted-2"))
    reply = client(endpoint.url, input_price=2, output_price=10).generate(REQUEST)
    assert reply == Reply("12345678", "scripted-2", Usage(5, 2, 30e-6))
    assert endpoint.requests == [
        {
            "model": "scripted",
            "messages": [{"role": "user", "content": REQUEST.prompt}],
            "stream": False,
            "temperature": 0.7,
            "max_tokens": 4096,
        }
    ]


@pytest.mark.parametrize(
    ("answer", "transient", "maybe_billed", "cause"),
    [
        (status(401), False, False, "rejected the key"),
        (status(403), False, False, "denied access"),
        (status(402), False, False, "quota"),
        (status(429, code="insufficient_quota"), False, False, "quota"),
        (status(400, "Your credit balance is too low."), False, False, "quota"),
        (status(404, "The model `x` does not exist"), False, False, "does not know the model"),
        (status(400, "x is not a valid model ID"), False, False, "does not know the model"),
        (html(404), False, False, "/v1"),
        (Raw(301, headers={"Location": "/elsewhere"}), False, False, "redirects"),
        (status(400, "Something else."), False, False, "Something else"),
        (status(200, "No credit", code=402), False, False, "quota"),
        (status(429), True, False, "busy"),
        (status(429, "You exceeded your current quota. Retry in 9s."), True, False, "busy"),
        (status(408), True, False, "408"),
        (status(409), True, False, "409"),
        (status(500), True, False, "500"),
        (status(503), True, False, "503"),
        (html(504), True, True, "HTML page"),
        (html(), True, False, "HTML page"),
        (drop(), True, True, "dropped"),
        (Raw(200, b'{"choi', {"Content-Length": 99}), True, True, "dropped"),
        (Raw(200, b"junk", {"Content-Encoding": "gzip"}), True, True, "dropped"),
        (Raw(200, b'{"choi'), True, True, "no completion"),
        (Raw(200, b"[" * 100_000), True, True, "no completion"),
        (Raw(200), True, True, "no completion"),
        (no_choices(), True, True, "no completion"),
        (completion("half", finish_reason="error"), True, True, "no completion"),
        (status(200, "Upstream died", code=502), True, True, "Upstream died"),
    ],
)
def test_a_fault_costs_one_request_and_says_whether_to_retry(
    serve, answer, transient, maybe_billed, cause
):
    endpoint = serve(answer)
    error = error_from(client(endpoint.url).generate, REQUEST)
    assert (error.transient, error.maybe_billed) == (transient, maybe_billed)
    assert cause in str(error)
    assert len(endpoint.calls) == 1


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "0.5"}, 0.5),
        ({"Retry-After": "7", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "-1"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_every_form(serve, headers, seconds):
    generator = client(serve(status(429, headers=headers)).url)
    assert error_from(generator.generate, REQUEST).retry_after == seconds


def test_retry_after_may_be_a_date(serve):
    headers = {"Retry-After": formatdate(time.time() + 600, usegmt=True)}
    generator = client(serve(status(503, headers=headers)).url)
    assert 500 < error_from(generator.generate, REQUEST).retry_after <= 600


@pytest.mark.parametrize("answer", [hang(), trickle("slow", 0.1), trickle(status(500, "x" * 300))])
def test_the_time_limit_covers_the_whole_exchange(serve, answer):
    generator = client(serve(answer).url, request_timeout=0.5)
    error = error_from(generator.generate, REQUEST)
    assert error.transient and error.maybe_billed
    assert "llm.request_timeout" in str(error)


def test_a_refused_connection_is_unbilled_and_fails_the_check():
    with ScriptedEndpoint(None) as endpoint:
        generator = client(endpoint.url)
    error = error_from(generator.generate, REQUEST)
    assert error.transient and not error.maybe_billed
    assert "Cannot connect" in str(error_from(generator.check))


@pytest.mark.parametrize(
    "models",
    [None, html(404), html(501), raw_json({"data": []}), status(401, "Missing scopes: model.read")],
)
def test_the_check_spends_nothing_and_needs_no_list_of_models(serve, models):
    endpoint = serve("", models=models)
    client(endpoint.url).check()
    assert [path for path, _ in endpoint.calls] == ["/v1/models"]


@pytest.mark.parametrize(
    ("answer", "text", "cut", "kind"),
    [
        (completion(None), "", False, None),
        (completion(None, finish_reason="length", reasoning_content="def f()"), "", True, None),
        (completion("code", reasoning="draft"), "code", False, None),
        (truncated("def f("), "def f(", True, None),
        (refusal(), "", False, "refusal"),
        (completion("par", finish_reason="content_filter"), "par", False, "refusal"),
        (status(400, code="content_filter"), "", False, "refusal"),
        (completion("a\ud800b"), "a?b", False, None),
        (
            completion([{"type": "reasoning", "text": "no"}, {"type": "text", "text": "a"}, "b"]),
            "ab",
            False,
            None,
        ),
    ],
)
def test_an_odd_answer_is_a_reply(serve, answer, text, cut, kind):
    reply = client(serve(answer).url).generate(REQUEST)
    assert (reply.text, reply.truncated, reply.failure and reply.failure.kind) == (text, cut, kind)


def test_a_reply_that_uses_the_whole_limit_counts_as_truncated(serve):
    assert client(serve("x" * 40).url, max_output_tokens=10).generate(REQUEST).truncated


@pytest.mark.parametrize("count", [None, -1, 0, 1.5, "7", True, 10**30, float("nan"), [3]])
@pytest.mark.parametrize("field", ["prompt_tokens", "completion_tokens"])
def test_unbelievable_usage_is_no_usage(serve, field, count):
    usage = {"prompt_tokens": 5, "completion_tokens": 5, field: count}
    assert client(serve(completion("a", usage=usage)).url).generate(REQUEST).usage is None


def test_missing_usage_is_none_and_an_unknown_price_is_never_zero(serve):
    generator = client(serve(lambda index, _: "a" if index else no_usage("a")).url)
    assert generator.generate(REQUEST).usage is None
    assert generator.generate(REQUEST).usage == Usage(5, 1, None)
    assert generator.ceiling(REQUEST).cost_usd is None and not generator.price_known


@pytest.mark.parametrize(
    ("extra", "output", "cost"),
    [
        ({}, 100, 210e-6),
        ({"total_tokens": 1300}, 300, 330e-6),
        ({"prompt_tokens_details": {"cached_tokens": 400}}, 100, 180e-6),
        ({"cost": 0.5}, 100, 0.5),
        ({"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 100, 3),
    ],
)
def test_hidden_reasoning_cached_tokens_and_reported_costs_are_counted(serve, extra, output, cost):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, **extra}
    reply = client(serve(completion("a", usage=usage)).url, model="gpt-4o-mini").generate(REQUEST)
    assert (reply.usage.output_tokens, reply.usage.cost_usd) == (output, pytest.approx(cost))


def test_the_ceiling_covers_one_token_for_every_byte(serve):
    request = Request("最短" * 500, "i1", (), 1, 1.0)
    usage = {"prompt_tokens": 3030, "completion_tokens": 4096}
    generator = client(serve(completion("a", usage=usage)).url, model="gpt-4o-mini")
    ceiling, used = generator.ceiling(request), generator.generate(request).usage
    assert used.tokens <= ceiling.tokens < 1.1 * used.tokens
    assert used.cost_usd <= ceiling.cost_usd < 1.1 * used.cost_usd


def rejecting(*names):
    def script(_, body):
        for name in names:
            if name in body:
                hint = " Use 'max_completion_tokens' instead." * (name == "max_tokens")
                return status(400, f"Unsupported parameter: '{name}'.{hint}", param=name)
        return "fine"

    return script


def test_rejected_parameters_are_replaced_once_and_remembered(serve):
    endpoint = serve(rejecting("max_tokens", "temperature"))
    generator = client(endpoint.url, capped=True)
    assert [generator.generate(REQUEST).text for _ in range(3)] == ["fine"] * 3
    assert (len(endpoint.requests), len(endpoint.billed)) == (5, 3)
    assert endpoint.requests[-1]["max_completion_tokens"] == 4096


def test_threads_that_meet_the_same_rejection_keep_the_limit(serve):
    script = rejecting("max_tokens")
    endpoint = serve(lambda index, body: delay(0.05, script(index, body)))
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(client(endpoint.url, capped=True).generate, [REQUEST] * 16))
    assert sum(reply.usage.tokens for reply in replies) == endpoint.billed_tokens
    assert sum("max_completion_tokens" in body for body in endpoint.requests) == 16


def test_only_an_uncapped_run_goes_on_without_an_output_limit(serve):
    endpoint = serve(rejecting("max_tokens", "max_completion_tokens"))
    error = error_from(client(endpoint.url, capped=True).generate, REQUEST)
    assert "--max-cost" in str(error) and not error.transient and not endpoint.billed
    assert client(endpoint.url).generate(REQUEST).text == "fine"


def test_a_capped_run_keeps_the_reply_that_ignored_the_limit_and_buys_no_other(serve):
    endpoint = serve(completion("a", usage={"prompt_tokens": 5, "completion_tokens": 5000}))
    generator = client(endpoint.url, capped=True)
    assert generator.generate(REQUEST).usage.output_tokens == 5000
    assert "ignores" in str(error_from(generator.generate, REQUEST))
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    "message",
    ["temperature max_tokens max_completion_tokens", "max_tokens is too large", "temperature"],
)
def test_an_endpoint_that_always_complains_gets_few_requests(serve, message):
    endpoint = serve(status(400, message))
    assert not error_from(client(endpoint.url).generate, REQUEST).transient
    assert len(endpoint.requests) <= 12


def test_a_complaint_that_only_mentions_the_limit_does_not_shorten_replies(serve):
    complaint = status(422, "temperature is out of range in {'max_tokens': 4096}")
    endpoint = serve(lambda _, body: complaint if "temperature" in body else "fine")
    generator = client(endpoint.url)
    assert generator.generate(REQUEST).text == generator.generate(REQUEST).text == "fine"
    assert [body["max_tokens"] for body in endpoint.requests[-2:]] == [4096, 4096]


def context_of(size, prompt):
    def script(_, body):
        limit = body["max_tokens"]
        message = (
            f"This model's maximum context length is {size} tokens. However, you requested "
            f"{prompt + limit} tokens ({prompt} in the messages, {limit} in the completion)."
        )
        return status(400, message) if prompt + limit > size else "fits"

    return script


def test_an_output_limit_that_does_not_fit_the_context_is_lowered(serve):
    endpoint = serve(context_of(4096, prompt=900))
    assert client(endpoint.url).generate(REQUEST).text == "fits"
    assert [body["max_tokens"] for body in endpoint.requests] == [4096, 3196]


def test_a_models_own_output_maximum_is_found_and_remembered(serve):
    too_large = status(400, "max_tokens is too large. This model supports at most 1024.")
    endpoint = serve(lambda _, body: too_large if body["max_tokens"] > 1024 else "fits")
    generator = client(endpoint.url)
    assert generator.generate(REQUEST).text == generator.generate(REQUEST).text == "fits"
    assert [body["max_tokens"] for body in endpoint.requests] == [4096, 2048, 1024, 1024]


@pytest.mark.parametrize(
    "script",
    [
        context_of(4096, prompt=5000),
        context_of(4096, prompt=4096),
        status(400, "Your messages resulted in 9000 tokens.", code="context_length_exceeded"),
        status(400, "prompt is too long: 300000 tokens > 200000 maximum"),
        status(500, "the request exceeds the available context size"),
        html(413),
    ],
)
def test_a_prompt_that_outgrows_the_context_is_a_free_failed_sample(serve, script):
    endpoint = serve(script)
    reply = client(endpoint.url, input_price=1, output_price=1).generate(REQUEST)
    assert (reply.failure.kind, reply.usage) == ("context_overflow", Usage(0, 0, 0.0))
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("compressed", [False, True])
def test_an_oversized_body_is_refused_in_bounded_memory(serve, compressed):
    body = b" " * 2**26
    answer = Raw(200, gzip.compress(body, 1), {"Content-Encoding": "gzip"})
    generator = client(serve(answer if compressed else Raw(200, body)).url)
    tracemalloc.start()
    try:
        reply = generator.generate(REQUEST)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (reply.failure.kind, reply.usage) == ("too_large", None)
    assert peak < 2**24


def test_any_json_gives_a_reply_or_an_endpoint_error(serve):
    names = "choices message content usage error code prompt_tokens completion_tokens text model"
    documents = st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(names.split()), inner),
        max_leaves=8,
    )
    endpoint = serve("")
    generator = client(endpoint.url)

    @settings(derandomize=True, deadline=None, max_examples=150, database=None)
    @given(documents, st.sampled_from([200, 400, 429]), st.booleans())
    def ask(document, number, wrapped):
        if wrapped:
            document = {"choices": [{"message": document}], "usage": document}
        endpoint.script = lambda *_: raw_json(document, number)
        try:
            assert isinstance(generator.generate(REQUEST).text, str)
        except EndpointError as error:
            assert error.transient == (number != 400)

    ask()
