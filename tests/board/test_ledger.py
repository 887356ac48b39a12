import attrs
import pytest

from parley_client.board import settings
from parley_client.board.ledger import MOST_CRASHES, Entry, Spending, State, Terms, replay
from parley_client.errors import ParleyError

UNITS = {"a": [], "b": [], "c": ["a"]}


def begun(units=None, **terms):
    terms = Terms(**{"attempts": 2, "revisions": 1, "rounds": 2} | terms)
    return State(Entry(event="begin", tree="base", terms=terms, units=units or {}))


def claim(state, step, unit=""):
    state.apply(Entry(event="claim", step=step, unit=unit))
    return len(state.entries) - 1


def take(state, step, result="ok", unit="", **more):
    number = claim(state, step, unit)
    more = {"tree": state.tree} | more
    state.apply(Entry(event="finish", step=step, unit=unit, claim=number, result=result, **more))


def building(**terms):
    state = begun(UNITS, **terms)
    take(state, "critique")
    return state


def build(state):
    while state.step == "build":
        step, unit = state.due()[0]
        take(state, step, unit=unit)
    return state


def refused(state, **entry):
    before = (state.due(), len(state.entries))
    with pytest.raises(ParleyError, match="does not allow"):
        state.apply(Entry(**entry))
    assert (state.due(), len(state.entries)) == before


def test_the_shared_tree_has_one_author_at_a_time():
    state = building()
    take(state, "assign", unit="a")
    take(state, "work", unit="a")
    assert state.due() == [("gate", "a")]
    claim(state, "gate", "a")
    assert state.due() == []


def test_worktrees_run_independent_units_together_and_the_rest_after_the_merge():
    state = building(worktrees=True)
    assert state.due() == [("assign", "a"), ("assign", "b")]
    for step in ("assign", "work", "gate"):
        take(state, step, unit="a", tree="in the worktree")
    assert (state.tree, state.due()) == ("base", [("merge", "a"), ("assign", "b")])
    take(state, "merge", unit="a", tree="merged", left="merged")
    assert (state.tree, state.due()) == ("merged", [("assign", "b"), ("assign", "c")])
    assert (state.units["b"].base, state.units["c"].base) == ("base", "merged")


def test_an_interrupted_merge_is_finished_before_another_begins():
    state = building(worktrees=True)
    for unit in "ab":
        for step in ("assign", "work", "gate"):
            take(state, step, unit=unit)
    claim(state, "merge", "b")
    assert state.due() == []
    state.apply(Entry(event="resume"))
    assert state.due() == [("merge", "b")]


@pytest.mark.parametrize(("step", "unit"), [("review", ""), ("gate", "a"), ("assign", "nobody")])
def test_only_the_step_that_is_due_can_be_claimed(step, unit):
    refused(building(), event="claim", step=step, unit=unit)


def test_a_claim_is_used_once():
    state = begun(UNITS)
    number = claim(state, "critique")
    refused(state, event="claim", step="critique")
    refused(state, event="finish", step="review", claim=number, result="ok")
    finish = {"event": "finish", "step": "critique", "claim": number, "result": "crash"}
    state.apply(Entry(**finish))
    refused(state, **finish)


def test_resuming_voids_open_claims_and_resets_no_count():
    state = building()
    take(state, "assign", unit="a")
    take(state, "work", "bad", "a")
    void = claim(state, "work", "a")
    state = replay([*state.entries, Entry(event="resume")])
    refused(state, event="finish", step="work", unit="a", claim=void, result="ok")
    take(state, "work", "bad", "a")
    assert state.step == "blocked"
    refused(state, event="resume")


def test_a_pause_uses_no_attempt():
    state = building(attempts=1)
    take(state, "assign", unit="a")
    take(state, "work", "paused", "a")
    assert state.due() == []
    state.apply(Entry(event="resume"))
    assert state.due() == [("work", "a")]


def test_invalid_and_rejected_plans_share_one_bound():
    state = begun()
    take(state, "plan", "bad")
    take(state, "plan", units=UNITS)
    take(state, "critique", "bad")
    assert state.step == "blocked"


def test_a_reviewer_that_keeps_crashing_never_approves():
    state = build(building())
    take(state, "integrate")
    for _ in range(MOST_CRASHES):
        take(state, "review", "crash")
    assert state.step == "blocked"


def test_only_the_gated_tree_can_be_good():
    state = build(building())
    take(state, "integrate")
    finish = {"event": "finish", "step": "review", "claim": claim(state, "review"), "result": "ok"}
    refused(state, **finish, tree="another")
    state.apply(Entry(**finish, tree=state.tree))
    assert state.step == "good"


def test_a_repair_reopens_sealed_units_only_and_uses_a_round():
    state = build(building())
    take(state, "integrate", "bad")
    finish = {"event": "finish", "step": "triage", "claim": claim(state, "triage"), "result": "ok"}
    refused(state, **finish, units={"new": []})
    state.apply(Entry(**finish, units={"b": []}))
    assert state.due() == [("assign", "b")]
    take(build(state), "integrate", "bad")
    assert "all its rounds (2)" in state.reason


@pytest.mark.parametrize(
    ("tree", "failure", "step"), [("t", "f", "blocked"), ("u", "f", "build"), ("t", "g", "build")]
)
def test_the_same_failure_on_the_same_tree_stops_early(tree, failure, step):
    state = building(attempts=5)
    take(state, "assign", unit="a")
    for each in ({"tree": "t", "failure": "f"}, {"tree": tree, "failure": failure}):
        take(state, "work", unit="a")
        take(state, "gate", "bad", "a", **each)
    assert state.step == step


def test_failed_calls_count_towards_the_cost():
    state = begun(cost=1.0)
    take(state, "plan", "crash", spent=Spending(calls=1, cost=0.6))
    take(state, "plan", units=UNITS, spent=Spending(calls=1, cost=0.6))
    assert state.step == "blocked"
    assert state.spent == {"coordinator": Spending(calls=2, cost=1.2)}


def resume(state, **raised):
    terms = attrs.evolve(state.terms, **raised)
    state.apply(Entry(event="resume", terms=terms))


def test_the_baseline_is_checked_once_and_a_releases_run_has_none():
    assert building().step == "build"
    state = building(version=2)
    take(state, "baseline", "paused")
    resume(state)
    take(state, "baseline")
    take(build(state), "integrate", "bad")
    take(state, "triage", units={"b": []})
    assert state.due() == [("assign", "b")]


def out_of_attempts():
    state = building(attempts=1)
    take(state, "assign", unit="a")
    take(state, "work", unit="a")
    take(state, "gate", "bad", "a")
    return state


def out_of_revisions():
    state = begun(revisions=0)
    take(state, "plan", "bad")
    return state


def out_of_rounds():
    state = build(building(rounds=1))
    take(state, "integrate", "bad")
    return state


def out_of_money():
    state = begun(cost=1)
    take(state, "plan", "paused", spent=Spending(calls=1, cost=1.5))
    return state


def out_of_tokens():
    state = begun(tokens=1)
    take(state, "plan", "crash", spent=Spending(calls=1, cost=0.1, input_tokens=900))
    take(state, "plan", units=UNITS, spent=Spending(calls=1, unpriced_calls=1, output_tokens=1))
    return state


@pytest.mark.parametrize(
    ("blocked", "bound", "due"),
    [
        (out_of_attempts, "attempts", ("work", "a")),
        (out_of_revisions, "revisions", ("plan", "")),
        (out_of_rounds, "rounds", ("triage", "")),
        (out_of_money, "cost", ("plan", "")),
        (out_of_tokens, "tokens", ("critique", "")),
    ],
)
def test_a_blocked_run_goes_on_if_and_only_if_its_bound_is_raised(blocked, bound, due):
    state = blocked()
    assert (state.step, state.bound) == ("blocked", bound)
    others = dict.fromkeys(settings.SETTING_OF.keys() - {bound}, 9)
    refused(state, event="resume")
    refused(state, event="resume", terms=attrs.evolve(state.terms, **others))
    resume(state, **{bound: settings.raised(state)[settings.SETTING_OF[bound]]})
    assert replay(state.entries).due() == state.due() == [due]


@pytest.mark.parametrize(
    ("blocked", "raised", "steps"),
    [
        (out_of_attempts, {"attempts": 2}, [("work", "bad", "a")]),
        (out_of_revisions, {"revisions": 1}, [("plan", "bad")]),
    ],
)
def test_a_raised_bound_resets_no_count(blocked, raised, steps):
    state = blocked()
    resume(state, **raised)
    for step in steps:
        take(state, *step)
    assert state.step == "blocked"


def test_the_same_failure_stops_the_run_again_after_its_bound_is_raised():
    state = building(attempts=3)
    take(state, "assign", unit="a")
    for attempt in range(3):
        if attempt == 2:
            refused(state, event="resume")
            resume(state, attempts=5)
        take(state, "work", unit="a")
        take(state, "gate", "bad", "a", failure="f")
    assert "same tree 3 times" in state.reason
    assert settings.raised(state) is None  # The flag goes no higher.


@pytest.mark.parametrize("change", [{"rounds": 1}, {"worktrees": True}, {"version": 2}])
def test_a_resume_lowers_no_count_and_changes_no_other_term(change):
    state = building()
    refused(state, event="resume", terms=attrs.evolve(state.terms, **change))


def test_a_breach_an_undo_and_a_rejected_contract_are_final():
    breached, undone, rejected = building(), out_of_attempts(), begun(UNITS)
    take(breached, "assign", "fatal", "a")
    undone.apply(Entry(event="undo"))
    take(rejected, "critique", "bad")
    for state in (breached, undone, rejected):
        refused(state, event="resume", terms=Terms(attempts=5, revisions=5, rounds=5))


def in_parallel(**terms):
    """Units a and b each have a worker. Returns the state, and how to end a unit's claim."""
    state = building(worktrees=True, version=2, **terms)
    take(state, "baseline")
    for unit in "ab":
        take(state, "assign", unit=unit)
        claim(state, "work", unit)

    def finish(unit, result, **more):
        more |= {"step": "work", "unit": unit, "claim": state.claims[unit]}
        state.apply(Entry(event="finish", result=result, **more))

    return state, finish


def test_a_step_that_finishes_after_the_block_counts_once_the_run_goes_on():
    state, finish = in_parallel(attempts=1)
    finish("a", "bad")
    finish("b", "ok")
    resume(state, attempts=2)
    assert state.due() == [("work", "a"), ("gate", "b")]


def test_a_breach_that_is_found_after_the_block_makes_it_final():
    state, finish = in_parallel(attempts=1)
    finish("a", "bad")
    finish("b", "fatal", reason="HEAD moved")
    assert state.reason == "HEAD moved"
    refused(state, event="resume", terms=attrs.evolve(state.terms, attempts=2))


@pytest.mark.parametrize(("result", "reason"), [("ok", "no key"), ("paused", "no key; no disk")])
def test_a_parallel_step_neither_ends_a_pause_nor_hides_its_cause(result, reason):
    state, finish = in_parallel()
    finish("a", "paused", reason="no key")
    finish("b", result, reason="no disk")
    assert (state.due(), state.reason) == ([], reason)


def test_a_role_that_keeps_crashing_pauses_a_new_run_each_time():
    state = begun(version=2)
    for _ in range(2):
        for _ in range(MOST_CRASHES):
            take(state, "plan", "crash")
        assert (state.paused, state.ended, state.due()) == (True, False, [])
        resume(state)
