"""Output that a real harness cannot be made to give. tests/real/test_one_shot.py has the rest."""

import json
from pathlib import Path

import pytest

from parley_client.harnesses.claude import one_shot as claude
from parley_client.harnesses.claude import sandbox, settings
from parley_client.harnesses.codex import one_shot as codex
from parley_client.harnesses.one_shot import Question, failure_of, in_words
from tests.support import posix_only

THREAD = "01a2af19-4c4e-7fb0-a33b-c39613a852ef"
STARTED = {"type": "thread.started", "thread_id": THREAD}
COMPLETED = {"type": "turn.completed", "usage": {"input_tokens": 7, "output_tokens": 2}}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "structured_output": {"a": 1}}


def lines(*values):
    return "".join(f"{json.dumps(each)}\n" for each in values).encode()


@pytest.mark.parametrize(
    "output", [b"Launching\xff\n" + lines(RESULT), lines([{"type": "system"}, RESULT])]
)
def test_claudes_answer_is_found_among_other_output(output):
    outcome = claude.outcome(0, output, b"")
    assert (outcome.failure, outcome.answer, outcome.cost) == (None, {"a": 1}, None)


@pytest.mark.parametrize(
    ("code", "output"),
    [
        (1, lines(RESULT)),
        (None, lines(RESULT)),
        (0, b""),
        (0, lines(RESULT)[:-5]),
        (0, b"[" * 100_000),
        (0, lines(RESULT, RESULT)),
        (0, lines(RESULT | {"is_error": True})),
        (0, lines(RESULT | {"subtype": ["new"]})),
        (0, lines(RESULT | {"structured_output": "GOOD"})),
    ],
    ids=range(9),
)
def test_a_doubtful_result_is_no_answer(code, output):
    outcome = claude.outcome(code, output, b"")
    assert outcome.failure and outcome.detail and outcome.answer is None


@pytest.mark.parametrize("cost", [-1, float("nan"), float("inf"), "1"])
def test_a_senseless_cost_is_unknown(cost):
    assert claude.outcome(0, lines(RESULT | {"total_cost_usd": cost}), b"").cost is None


def test_cached_tokens_count():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    assert claude.outcome(0, lines(RESULT | {"usage": usage}), b"").input_tokens == 321


def test_a_detail_is_one_short_printable_line_with_the_last_words():
    detail = codex.outcome(2, b"", b"\x1b[2Jnoise\n" * 9999 + b"the cause").detail
    assert detail.startswith("codex exited with 2") and detail.endswith("the cause")
    assert detail.isprintable() and len(detail) < 500


@pytest.mark.parametrize(("code", "last"), [(-9, {}), (0, {}), (1, COMPLETED)])
def test_an_unfinished_worker_failed_but_its_thread_is_known(code, last):
    outcome = codex.outcome(code, lines(STARTED, last), b"")
    assert (outcome.failure, outcome.thread) == ("crash", THREAD)


def test_an_error_that_codex_got_past_is_no_failure():
    retry = {"type": "error", "message": "Reconnecting... 1/5 (rate limit reached)"}
    assert codex.outcome(0, lines(STARTED, retry, COMPLETED), b"").failure is None


@pytest.mark.parametrize(
    ("message", "failure"),
    [
        ("You've hit your usage limit.", "rate_limit"),
        ("Your workspace is out of credits.", "billing"),
        ("Increase your spend cap to continue.", "billing"),
        ("We're currently experiencing high load.", "rate_limit"),
        ("Please log out and sign in again.", "login"),
        ("To use Codex with your ChatGPT plan, upgrade", "login"),
    ],
)
def test_a_subscriptions_refusals_have_no_status_and_are_known_by_their_words(message, failure):
    failed = {"type": "turn.failed", "error": {"message": message}}
    assert codex.outcome(1, lines(STARTED, failed), b"").failure == failure


def test_only_an_id_is_taken_for_a_thread():
    assert codex.outcome(0, lines(STARTED | {"thread_id": "--last"}, COMPLETED), b"").thread is None


@posix_only("board")
def test_a_temporary_directory_stays_writable_unless_it_holds_something_guarded(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/scratch")

    def excluded(path):
        command = codex.arguments(Question("", "m", Path("/project"), writes=True, guarded=[path]))
        return [each.partition("exclude_")[2] for each in command if "exclude_" in each]

    assert excluded("/tmpfiles/store") == []
    assert excluded("/tmp/store") == ["slash_tmp=true"]
    assert excluded("/scratch/store") == ["tmpdir_env_var=true"]


@pytest.mark.parametrize(
    ("words", "status", "failure"),
    [
        ("unexpected status 503 Service Unavailable", None, "outage"),
        ("502 Bad Gateway", None, "outage"),
        ("API Error: 402", None, "billing"),
        ("You exceeded your current quota", 429, "billing"),
        ("Quota exceeded for requests per minute", 429, "rate_limit"),
        ("You do not have access to the model", 403, "model"),
        ("Connection refused by policy", 403, "login"),
        ("getaddrinfo ENOTFOUND example.invalid", None, "outage"),
        ("The prompt has 500 tokens too many", 400, "crash"),
        ("It failed in line 503", None, "crash"),
    ],
)
def test_an_error_is_known_by_its_status_and_its_words(words, status, failure):
    assert failure_of(words, status) == failure


def test_what_the_model_said_is_never_taken_for_the_providers_error():
    said = RESULT | {"result": "I mended the error 'Connection refused'."}
    assert claude.outcome(1, lines(said), b"").failure == "crash"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ('400 {"error": {"type": "bad", "message": "No \\"x\\"."}}, url: u', '400 No "x"., url: u'),
        (json.dumps({"message": json.dumps({"detail": "Inner."})}), "Inner."),
        ('500: [{"error": {"message": "Cut sho', "500: Cut sho"),
        ('500: {"odd": 1}', "500"),
        ('{"message": "\\u001b[2Jred"}', "[2Jred"),
        ('{"a":' * 100_000, "It gave no reason."),
        ("Use {braces} freely.", "Use {braces} freely."),
    ],
    ids=range(7),
)
def test_no_detail_is_raw_json(error, words):
    assert in_words(error) == words


@pytest.mark.parametrize(
    "opening",
    [{"enabled": False}, {"excludedCommands": ["make *"]}, {"filesystem": {"disabled": True}}],
)
def test_a_sandbox_that_an_administrator_opens_confines_nothing(tmp_path, monkeypatch, opening):
    (tmp_path / "managed-settings.json").write_text(json.dumps({"sandbox": opening}))
    monkeypatch.setattr(settings, "MANAGED", str(tmp_path))
    assert not sandbox.can_confine.__wrapped__()
