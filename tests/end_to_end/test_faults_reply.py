"""Whatever the judge replies, a verdict is one that it gave, or an error that says why."""

import json

import pytest

from rubricjudge import Criterion, Judge
from rubricjudge.testing import FakeReply
from tests.faults import doors_in_turn, every_door, job_fixture  # noqa: F401

RIGHT = [["met", "unmet"]]
WRONG = [("c1", "unmet"), ("c2", "met")]


def listing(*pairs, **more):
    entries = [{"id": id, "reason": "So.", "evidence": [], "verdict": said} for id, said in pairs]
    return json.dumps({"verdicts": entries, **more})


GOOD = listing(("c1", "met"), ("c2", "unmet"))
# Each with its error's kind, and the requests that it takes if it is all that the judge says.
DAMAGE = {
    "half": (FakeReply(listing(*WRONG)[:90], finish_reason="length"), "truncated", 6),
    "whole but cut": (FakeReply(listing(*WRONG), finish_reason="length"), "truncated", 6),
    "half, unflagged": (FakeReply(listing(*WRONG)[:90]), "invalid_reply", 3),
    "prose": (FakeReply("Both are met."), "invalid_reply", 3),
    "apology": (FakeReply("I am sorry."), "invalid_reply", 3),
    "empty": (FakeReply(""), "invalid_reply", 3),
    "null": (FakeReply(None), "invalid_reply", 3),
    "no choices": (FakeReply(no_choices=True), "invalid_reply", 3),
    "no field": (FakeReply('{"verdicts": [{"id": "c1"}, {"id": "c2"}]}'), "invalid_reply", 3),
    "both": (FakeReply(listing(("c1", "met/unmet"), ("c2", "met/unmet"))), "invalid_reply", 3),
    "no such level": (FakeReply(listing(("c1", "partly"), ("c2", None))), "invalid_reply", 3),
    "other ids": (FakeReply(listing(("x", "met"), ("y", "met"))), "invalid_reply", 3),
    "two answers": (FakeReply(f"{listing(*WRONG)}\nOr:\n{GOOD}"), "invalid_reply", 3),
    "refusal": (FakeReply(refusal="No."), "refusal", 1),
    "filter": (FakeReply(listing(*WRONG), finish_reason="content_filter"), "content_filter", 1),
}


@doors_in_turn(["name"], zip(DAMAGE))
def test_a_damaged_reply_is_an_error_and_is_never_cached(job, fake, name):
    reply, kind, requests = DAMAGE[name]
    fake.script = lambda _: reply
    ran = job()
    assert (ran.code, ran.stopped, ran.statuses) == (3, False, [["error", "error"]])
    assert list(ran.summary["errors"]) == [kind]
    assert ran.summary["pass_rate"]["bounds"] == [0, 1]
    assert len(fake.requests) == requests
    if name in ("prose", "apology"):
        assert reply.text in ran.said
    fake.script = [reply] if requests > 1 else None
    assert job().statuses == RIGHT


@doors_in_turn(
    ("first", "asked_again"),
    [
        (listing(("c1", "met")), [["c2", "c3"]]),
        (listing(("c1", "met"), ("c1", "met"), ("c2", "unmet")), [["c3"]]),
        (listing(("c1", "met"), ("c1", "unmet"), ("c2", "unmet")), [["c1", "c3"]]),
        (listing(("c1", "met"), ("c2", "unmet"), ("c3", "unmet"), ("c4", "met")), []),
        (listing(("c3", "unmet"), ("c1", "met"), ("c2", "unmet")), []),
    ],
)
def test_verdicts_are_matched_by_id(job, fake, first, asked_again):
    fake.script = [FakeReply(first)]
    assert job(rubric=["red", "blue", "green"]).statuses == [["met", "unmet", "unmet"]]
    assert [list(request.criteria) for request in fake.requests[1:]] == asked_again


@every_door
@pytest.mark.parametrize(
    "text",
    [
        listing(("c1", "met"), ("c2", "unmet"), overall="pass", score=1),
        f"Sure! Here you are:\n```json\n{GOOD}\n```\nAnything else?",
        f"<think>{listing(*WRONG)}</think>{GOOD}",
    ],
)
def test_totals_and_chatter_are_ignored_at_no_cost(job, fake, text):
    fake.script = [FakeReply(text)]
    ran = job()
    assert (ran.code, ran.statuses, len(fake.requests)) == (0, RIGHT, 1)
    assert ran.summary["pass_rate"]["value"] == 0


@every_door
def test_a_rejected_format_is_not_sent_again(job, fake):
    rejection = FakeReply(status=400, error="response_format is not supported")
    fake.script = lambda request: rejection if "response_format" in request.body else None
    assert job(["red"] * 20, concurrency=1).statuses == RIGHT * 20
    assert len(fake.requests) == 22


@every_door
def test_a_prompt_that_the_server_cut_is_an_error(job, fake):
    fake.script = lambda _: FakeReply(input_tokens=2050)
    ran = job(["red " * 30_000])
    assert (ran.code, list(ran.summary["errors"])) == (3, ["prompt_cut"])


def test_a_level_that_is_not_offered_and_a_quote_that_is_not_there(fake):
    said = {"reason": "So.", "evidence": ["red", "mauve"]}
    fake.script = [FakeReply(json.dumps({**said, "verdict": name})) for name in ("met", "good")]
    rubric = [Criterion("Colour", levels={"poor": 0, "good": 1})]
    [verdict] = fake.judge().grade("It is red.", rubric).verdicts
    assert (verdict.level, len(fake.requests)) == ("good", 2)
    assert [quote.quote for quote in verdict.evidence] == ["red"]


SOUND = '{"reason": "So.", "evidence": [], "verdict": "unmet"}'
THREE = listing(("c1", "unmet"), ("c2", "unmet"), ("c3", "met"))


@pytest.mark.parametrize("options", [{}, {"backend": "litellm"}], ids=["direct", "litellm"])
@pytest.mark.parametrize(
    ("first", "second", "requests"),
    [
        ('{"reason": "So.", "verdict": "unmet",}', SOUND, 1),
        ('{"Verdict": "Not met"}', SOUND, 1),
        ("It is blue.\n\n**Verdict:** unmet", SOUND, 1),
        (f"{SOUND}\nSo the criterion is not met.", SOUND, 1),
        ('{"verdict": "met"}\nWait, that is wrong. Final verdict: unmet.', SOUND, 2),
        ('{"verdict": "met", "Verdict": "unmet"}', SOUND, 2),
        (json.dumps(json.loads(THREE)["verdicts"]), THREE, 1),
        (listing(("c0", "unmet"), ("c1", "unmet"), ("c2", "met")), THREE, 2),
    ],
)
def test_only_a_reply_with_two_meanings_is_paid_for_again(fake, options, first, second, requests):
    fake.script = [FakeReply(first), FakeReply(second)]
    right = ["unmet"] if second == SOUND else ["unmet", "unmet", "met"]
    settings = {"criteria_per_call": len(right), "options": options, "cache": False}
    judge = Judge("openai/judge", base_url=fake.url, api_key="k", **settings)
    grade = judge.grade("blue", ["red", "green", "blue"][: len(right)])
    assert ([verdict.status for verdict in grade.verdicts], len(fake.requests)) == (right, requests)


def test_a_quote_with_latex_and_without_the_markdown_is_found(fake):
    response = r"So **it’s** $2 \times \nu$."
    fake.script = [FakeReply(r"""{"evidence": ["it's $2 \times \nu$"], "verdict": "met"}""")]
    [evidence] = fake.judge().grade(response, ["Multiplies"]).verdicts[0].evidence
    assert evidence.quote == response[evidence.start : evidence.end] == r"it’s** $2 \times \nu$"
