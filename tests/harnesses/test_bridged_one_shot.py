"""Reading what Pi 1.10.0 and OpenCode 1.19.5 printed, less the keys that we do not read."""

import json
from pathlib import Path

import pytest

from parley_client.harnesses.one_shot import Question
from parley_client.harnesses.opencode import one_shot as opencode
from parley_client.harnesses.pi import one_shot as pi

PI_THREAD = "01a2c0bb-2419-750a-ae84-8f958f69d9f0"
PI_SESSION = {"type": "session", "id": PI_THREAD}
OPENCODE_THREAD = "ses_d3f44a8aeffeC4rP10cyt3XElc"
NO_CREDIT = "Your credit balance is too low to access the API."


def lines(*events):
    return "".join(f"{json.dumps(each)}\n" for each in events).encode()


def pi_says(text="", cost=0, **changes):
    usage = {"input": 100, "output": 10, "cacheRead": 20, "cacheWrite": 3, "cost": {"total": cost}}
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
    message = {"role": "assistant", "content": content, "usage": usage, "stopReason": "stop"}
    return {"type": "message_end", "message": message | changes}


def opencode_step(text, cost=0, reason="stop"):
    usage = {"input": 100, "output": 6, "reasoning": 4, "cache": {"read": 20, "write": 3}}
    parts = {
        "step_start": {},
        "text": {"text": text},
        "step_finish": {"reason": reason, "tokens": usage, "cost": cost},
    }
    return [{"type": key, "sessionID": OPENCODE_THREAD, "part": parts[key]} for key in parts]


def opencode_error(name="APIError", **data):
    return {"type": "error", "sessionID": OPENCODE_THREAD, "error": {"name": name, "data": data}}


@pytest.mark.parametrize(("price", "cost"), [(0.25, 0.5), (0, None), (float("nan"), None)])
def test_the_last_answer_counts_and_so_does_all_that_was_spent(price, cost):
    failed = pi_says("Early.", price, stopReason="error", errorMessage="terminated")
    by_pi = pi.outcome(0, lines(PI_SESSION, failed, pi_says("Last.", price)), b"")
    assert by_pi == (None, "", "Last.", PI_THREAD, 246, 20, cost, True)
    overflow = opencode_error("ContextOverflowError", message="Too long.")
    events = [
        *opencode_step("Early.", price, "tool-calls"),
        overflow,
        *opencode_step("Last.", price),
    ]
    assert opencode.outcome(1, lines(*events), b"") == by_pi._replace(thread=OPENCODE_THREAD)


def test_pis_spending_is_whole_though_its_output_lost_its_middle():
    last = pi_says("Last.")
    listed = {"type": "agent_end", "messages": [{"role": "user"}, *[last["message"]] * 3]}
    assert pi.outcome(0, lines(PI_SESSION, last, listed), b"").output_tokens == 30


@pytest.mark.parametrize(
    ("words", "failure"),
    [
        ("Connection error.: connect ECONNREFUSED 127.0.0.1:37337", "outage"),
        ("terminated: Response body length does not match content-length header", "outage"),
        ("Stream ended without finish_reason", "outage"),
        ('502: {"message":"Bad gateway"}', "outage"),
        ('402: {"message":"Insufficient Balance"}', "billing"),
        (f'400: {{"type":"invalid_request_error","message":"{NO_CREDIT}"}}', "billing"),
        ('404: {"message":"The model `m` does not exist","code":"model_not_found"}', "model"),
        ('429: {"message":"Slow down."}', "rate_limit"),
        ('401: {"message":"Bad key."}', "login"),
        ('400: {"message":"Bad request."}', "crash"),
    ],
)
def test_pi_exits_with_0_when_its_provider_fails(words, failure):
    found = pi.outcome(0, lines(PI_SESSION, pi_says(stopReason="error", errorMessage=words)), b"")
    assert (found.failure, found.answer, found.thread) == (failure, None, PI_THREAD)
    assert words[:4] in found.detail and "{" not in found.detail


@pytest.mark.parametrize(
    ("stderr", "failure", "words"),
    [
        (
            'Warning: Model "m" not found for provider "anthropic". Using custom model id.\n'
            "No API key found for anthropic.\n\nUse /login to log into a provider",
            "login",
            "No API key found for anthropic. Start Pi",
        ),
        ("Warning: No models available. Use /login to log into a provider", "login", "/login"),
        ('Error: Model "x/y" not found. Use --list-models to see', "model", '"x/y" not found'),
        (f"No session found matching '{PI_THREAD}'", "crash", "No session found"),
    ],
)
def test_a_pi_that_asked_nothing_names_no_thread(stderr, failure, words):
    found = pi.outcome(1, lines(PI_SESSION), stderr.encode())
    assert (found.failure, found.thread) == (failure, None) and words in found.detail


@pytest.mark.parametrize(
    ("words", "status", "failure"),
    [
        ("Cannot connect to API: ECONNREFUSED: Unable to connect.", None, "outage"),
        ("Connection reset by server", None, "outage"),
        ("Bad gateway", 502, "outage"),
        ("Insufficient Balance", 402, "billing"),
        (NO_CREDIT, 400, "billing"),
        ("The model `m` does not exist", 404, "model"),
        ("Slow down.", 429, "rate_limit"),
        ("Bad key.", 401, "login"),
        ("Bad request.", 400, "crash"),
    ],
)
def test_opencodes_provider_fails(words, status, failure):
    found = opencode.outcome(1, lines(opencode_error(message=words, statusCode=status)), b"")
    assert (found.failure, found.detail) == (failure, f"opencode: {words}")


@pytest.mark.parametrize(
    ("cause", "failure"),
    [
        ("ProviderModelNotFoundError: Model not found: a/m-4. Did you mean: m-4-5, m-3?", "model"),
        ("ProviderModelNotFoundError: Model not found: a/m-4. Did you mean: m-4, m-3?", "login"),
        ("ProviderNoProvidersError: No providers are available", "login"),
    ],
)
def test_opencode_gives_some_causes_only_in_its_log(cause, failure):
    error = opencode_error("UnknownError", message="Unexpected server error.", ref="err_535a594e")
    log = f'level=ERROR message=failed ref=err_535a594e error="{cause}" cause="{cause}\\n at"\n'
    found = opencode.outcome(1, lines(error), log.encode())
    assert found.failure == failure and cause.partition(": ")[2] in found.detail


def test_opencodes_lost_thread_is_a_crash_that_names_none():
    found = opencode.outcome(1, b"", b"\x1b[91m\x1b[1mError: \x1b[0mSession not found\n")
    assert (found.failure, found.thread) == ("crash", None)
    assert found.detail.endswith("no result: Error: Session not found")


def test_a_run_that_did_not_finish_gives_no_answer():
    for code, reason, failure in [(-9, "stop", "crash"), (0, "length", "no_answer")]:
        by_pi = pi.outcome(code, lines(pi_says("Half", stopReason=reason)), b"")
        by_opencode = opencode.outcome(code, lines(*opencode_step("Half", reason=reason)), b"")
        for found in (by_pi, by_opencode):
            assert (found.failure, found.answer, found.input_tokens) == (failure, None, 123)


@pytest.mark.parametrize("odd", [None, 1, "--flag", [], [None], {}, {"role": "assistant"}])
def test_output_of_another_shape_is_a_crash(odd):
    kinds = ("session", "message_end", "agent_end", "text", "step_finish", "error")
    keys = ("id", "sessionID", "message", "messages", "part", "error")
    output = lines(*({"type": kind} | dict.fromkeys(keys, odd) for kind in kinds))
    for module in (pi, opencode):
        found = module.outcome(0, output, b"")
        assert (found.failure, found.thread) == ("crash", None)


def test_opencodes_settings_in_a_variable_are_kept(monkeypatch):
    theirs = '{"plugin": ["login"], "model": "a/b", /* mine */ "lsp": true,}'
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", theirs)
    variables = opencode.variables(Question("", "default", Path("tree")))
    config = json.loads(variables["OPENCODE_CONFIG_CONTENT"])
    assert (config["plugin"][0], config["model"], config["lsp"]) == ("login", "a/b", False)
