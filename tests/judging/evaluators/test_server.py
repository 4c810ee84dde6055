"""The verdict-only judge, over HTTP against the fake."""

import json
import math

import pytest

from rubricjudge import (
    Criterion,
    InputError,
    Judge,
    RunStopped,
    dry_run,
    grade_batch,
    load_grades,
    show,
)
from rubricjudge.judging.judge_file import from_settings
from rubricjudge.testing import FakeJudge, FakeReply

ON = {"verdict_only": True}
GRADED = Criterion(text="Is polite", levels={"rude": 0, "plain": 0.5, "warm": 1})
TASKS = [{"response": f"Take {n} mg.", "rubric": ["Says mg", "Says ml"]} for n in range(20)]


def judge(fake, options=None, **settings):
    return fake.judge(options={**ON, "retries": 0, **(options or {})}, **settings)


def raw(top, **message):
    """A reply whose `top` are tokens with their log probabilities, just as they are given."""
    listed = [{"token": token, "logprob": log, "bytes": None} for token, log in top]
    choice = {
        "message": {"content": top[0][0], **message},
        "finish_reason": "length",
        "logprobs": {"content": [{**listed[0], "top_logprobs": listed}]},
    }
    return FakeReply(body=json.dumps({"choices": [choice]}))


def verdict_from(reply, criterion="Says mg"):
    with FakeJudge(script=[reply]) as fake:
        return judge(fake).grade("Take 5 mg.", [criterion]).verdicts[0]


def test_one_token_is_asked_for_and_its_probability_read(fake):
    grade = judge(fake).grade("Take 5 mg.", ["Says mg", "Says ml"], prompt="How much?")
    found = [(v.status, v.probability, v.reason) for v in grade.verdicts]
    assert found == [("met", 0.95, None), ("unmet", 0.05, None)]
    assert (grade.usage.calls, grade.usage.output_tokens, len(fake.requests)) == (2, 2, 2)
    body = fake.requests[0].body
    assert "How much?" in body.pop("messages")[-1]["content"]
    asked = {"max_tokens": 1, "logprobs": True, "top_logprobs": 20, "temperature": 1, "top_p": 1}
    assert body == {"model": "fake", **asked}


@pytest.mark.parametrize(
    ("top", "probability"),
    [
        ({"Yes": 0.3, "No": 0.1, "The": 0.6}, 0.75),
        ({"No": 0.4, "Yes": 0.2, " Yes": 0.1, "yes": 0.1, "ĠYes": 0.1, "▁YES": 0.1}, 0.6),
        ({"No": 0.5, "Yes": 0.125, "Yesterday": 0.2, "Not": 0.1}, 0.2),
        ({"Yes": 0.999}, 1),  # No has 0.001 at most.
        ({"No": 0.5, "The": 0.3, "It": 0.001}, 0),
        ({"Yes": 1, "No": 0}, 1),
    ],
)
def test_the_probability_is_the_share_of_all_the_answers_spellings(top, probability):
    verdict = verdict_from(FakeReply(top_tokens=top, finish_reason="length"))
    assert (verdict.probability, verdict.value) == (probability, probability > 0.5)


def test_the_token_that_was_drawn_plays_no_part():
    assert verdict_from(FakeReply("No", top_tokens={"Yes": 0.8, "No": 0.2})).status == "met"


@pytest.mark.parametrize("never", [None, -9999.0, -math.inf, -3.4e38])
def test_every_way_to_write_an_impossible_token(never):
    top = [("Yes", math.log(0.6)), ("No", math.log(0.2)), ("no", never)]
    assert verdict_from(raw(top)).probability == 0.75


def test_two_tokens_with_one_text_both_count_but_a_repeated_entry_does_not():
    top = [("Yes", 0.4), ("Yes", 0.4), ("No", 0.2), ("Yes", 0.2)]
    assert verdict_from(raw([(token, math.log(p)) for token, p in top])).probability == 0.75


def test_a_level_is_chosen_by_its_letter():
    top = {"B": 0.5, "C": 0.2, "A": 0.1, "a": 0.2}
    verdict = verdict_from(FakeReply(top_tokens=top), GRADED)
    assert (verdict.level, verdict.value, verdict.probability) == ("plain", 0.5, 0.25)
    with FakeJudge(lambda response, criterion: "warm") as fake:
        assert judge(fake).grade("Thanks!", [GRADED]).verdicts[0].level == "warm"


@pytest.mark.parametrize(
    ("top", "level"),
    [
        ({"The": 0.9, "A": 0.06}, None),
        ({"▁The": 0.9, "▁A": 0.06}, None),
        ({"Sorry": 0.6, "I": 0.39, "C": 0.001}, None),
        ({"A": 0.9, "The": 0.1}, "0"),
        ({"**": 0.6, "A": 0.4}, "0"),
        ({"The": 0.5, "A": 0.3, "B": 0.2}, "0"),
    ],
)
def test_the_start_of_a_sentence_is_no_level(top, level):
    graded = Criterion("Is polite", levels={str(n): n / 10 for n in range(11)})
    verdict = verdict_from(FakeReply(top_tokens={**top, "Z": 1e-9}), graded)
    assert (verdict.level, verdict.status == "error") == (level, level is None)


def test_a_server_that_streams():
    whole = json.loads(raw([("No", math.log(0.7)), ("Yes", math.log(0.3))]).body)
    chunks = [{"choices": [{"delta": {"role": "assistant"}, "logprobs": None}]}, whole]
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    assert verdict_from(FakeReply(body=events)).probability == 0.3


def test_through_litellm(fake):
    asking = judge(fake, {"backend": "litellm"}, model="openai/gpt-4.1-mini", api_key="k")
    grade = asking.grade("Take 5 mg.", ["Says mg", "Says ml"])
    assert [verdict.probability for verdict in grade.verdicts] == [0.95, 0.05]


@pytest.mark.parametrize(
    "model", ["anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash", "ollama_chat/qwen3"]
)
def test_routes_on_which_litellm_has_no_probabilities(fake, model):
    asking = judge(fake, {"backend": "litellm"}, model=model, api_key="k")
    with pytest.raises(RunStopped, match="no log probabilities"):
        asking.grade_many(TASKS)
    assert not fake.requests


UNFIT = {
    "ignores them": (FakeReply(top_tokens={}), "no_logprobs"),
    "lists only what it wrote": (FakeReply(top_tokens={"Yes": 0.7}), "no_logprobs"),
    "gives logits": (raw([("Yes", 21.5), ("No", 19.0)]), "no_logprobs"),
    "computes NaN": (raw([("Yes", math.nan), ("No", -1.0)]), "no_logprobs"),
    "rejects them": (FakeReply(status=400, error="logprobs is not supported"), "no_logprobs"),
    "forbids them": (FakeReply(status=403, error="You may not request logprobs"), "no_logprobs"),
    "opens a thought": (FakeReply(top_tokens={"<think>": 0.8, "Yes": 0.2}), "thinks_first"),
    "thinks apart": (
        raw([("No", -0.01), ("Yes", -5)], content=None, reasoning="No"),
        "thinks_first",
    ),
    "rambles": (FakeReply(top_tokens={"Okay": 0.99, "Yes": 0.01}), "no_answer_word"),
}


@pytest.mark.parametrize(("reply", "kind"), UNFIT.values(), ids=UNFIT)
def test_a_server_that_cant_do_it_stops_the_run_at_its_start(reply, kind):
    with FakeJudge(script=lambda request: reply) as fake, pytest.raises(RunStopped) as stop:
        judge(fake).grade_many(TASKS)
    assert (stop.value.fault.kind, stop.value.grades) == (kind, [])
    assert "leave out --verdict-only" in str(stop.value)
    assert len(fake.requests) <= 2


def test_the_command_says_so_once(cli, write_jsonl):
    with FakeJudge(script=lambda request: FakeReply(top_tokens={})) as fake:
        ran = cli(
            "grade", write_jsonl(TASKS), "--model=m", "--base-url", fake.url, "--verdict-only"
        )
    assert ran.code == 3
    assert " ".join((ran.out + ran.err).split()).count("gives no log probabilities") == 1


@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.parametrize("name", ["ignores them", "opens a thought", "rambles"])
def test_one_odd_reply_is_only_that_verdicts_error(fake, name, position):
    fake.script = [*[None] * position, UNFIT[name][0]]
    verdicts = [v for grade in judge(fake).grade_many(TASKS) for v in grade.verdicts]
    [failed] = [verdict for verdict in verdicts if verdict.status == "error"]
    assert (failed.error.kind, failed.probability) == ("invalid_reply", None)
    # The same prompt would give the same probabilities, so only their absence may pass.
    is_passing = name == "ignores them"
    assert (failed.error.retryable, "run again" in failed.error.message) == (is_passing, is_passing)
    assert len(fake.requests) == 40 + (position == 0)  # Only a first reply calls for the control.


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (FakeReply(refusal="No."), "refusal"),
        (FakeReply(finish_reason="content_filter"), "content_filter"),
        (FakeReply(input_tokens=300), "prompt_cut"),
    ],
)
def test_the_clients_checks_hold(reply, kind):
    with FakeJudge(script=[reply]) as fake:
        grade = judge(fake).grade("word " * 5000, ["Says mg"])
    assert grade.verdicts[0].error.kind == kind


def test_a_servers_limits_are_fallen_back_to(caplog):
    def as_gpt_5(request):
        if request.body["top_logprobs"] > 5:
            said = "Invalid value for 'top_logprobs': must be less than or equal to 5."
            return FakeReply(status=400, error=said)
        if request.body["max_completion_tokens"] < 4:
            said = (
                "Could not finish the message because max_tokens or model output limit was reached"
            )
            return FakeReply(status=400, error=said)
        return None

    with FakeJudge(script=as_gpt_5) as fake:
        grades = judge(fake, model="gpt-5.1", reasoning_effort="none").grade_many(TASKS)
    assert all(grade.passed for grade in grades) and len(fake.requests) == 42
    assert "likeliest 5 tokens" in caplog.text and "falling back to 16" in caplog.text


def test_retries_prices_and_the_budget(fake, cli, write_jsonl):
    fake.script = [FakeReply(status=503)]
    priced = {"retries": 1, "price": {"input": 0, "output": 1e6}}  # a dollar a verdict
    assert judge(fake, priced).grade(**TASKS[0]).usage.cost == 2
    with pytest.raises(RunStopped, match="budget"):
        judge(fake, {**priced, "max_cost": 5}).grade_many(TASKS)
    assert len(fake.requests) == 3 + 5
    flags = ["--model=m", "--base-url", fake.url, "--verdict-only", "--json"]
    assert cli("grade", write_jsonl(TASKS), *flags).json["run"]["calls"] == 40


def test_a_tasks_calls_stay_on_one_replica(fake):
    with FakeJudge() as other:
        judge(fake, base_url=[fake.url, other.url]).grade_many(TASKS)
    here, there = ({request.response for request in each.requests} for each in (fake, other))
    assert here and there and not here & there and len(here | there) == 20


def test_a_prefix_is_marked_just_before_the_criterion(fake):
    context = "The lease runs for a year.\n" * 400
    judge(fake, model="gpt-5.6").grade("Take 5 mg.", ["Says mg", "Says ml"], prompt=context)
    first, second = (request.body["messages"][-1]["content"] for request in fake.requests)
    assert first[:-1] == second[:-1] and "prompt_cache_breakpoint" in first[-2]
    assert first[-2]["text"].endswith("</response>") and "Says mg" in first[-1]["text"]


def test_the_cache_a_dry_run_and_show(fake, tmp_path):
    cached = judge(fake, cache=tmp_path)
    planned = dry_run(cached, TASKS[:1], show_request=True)
    assert (planned.calls, planned.output_tokens, fake.requests) == ((2, 2), (2, 2), [])
    grade = cached.grade(**TASKS[0])
    sent = dict(fake.requests[0].body)
    call = planned.first_request.call
    assert {**call.params, "messages": call.messages, "model": "fake"} == sent
    assert cached.grade(**TASKS[0]) == grade and len(fake.requests) == 2
    assert '"No" 0.9500, "Yes" 0.0500' in str(show(grade, "c2", cache=tmp_path))
    assert fake.judge(cache=tmp_path).grade(**TASKS[0]).verdicts[0].reason  # another judge


def test_explain_asks_for_a_reason_afterwards(fake):
    fake.script = [None, FakeReply(" It names no", finish_reason="length")]
    explaining = judge(fake, {"explain": True})
    grade = explaining.grade("Take 5 mg.", ["Says ml"])
    [verdict] = grade.verdicts
    assert (verdict.status, verdict.reason, verdict.post_hoc) == ("unmet", "It names no...", True)
    assert fake.requests[1].body["messages"][-2] == {"role": "assistant", "content": "No"}
    assert grade.usage.calls == 2 and dry_run(explaining, TASKS[:1]).calls == (4, 4)


def test_a_reason_lost_to_an_outage_is_asked_for_again(fake, tmp_path):
    fake.script = [None, FakeReply(status=503)]
    explaining = judge(fake, {"explain": True}, cache=tmp_path)
    first, second = (explaining.grade("Take 5 mg.", ["Says mg"]) for _ in range(2))
    assert (first.verdicts[0].error.kind, first.usage.calls) == ("server", 1)
    assert second.passed and second.verdicts[0].reason


def test_a_reason_lost_to_the_budget_is_asked_for_again(fake, tmp_path):
    options = {"explain": True, "price": {"input": 0, "output": 1e6}}  # a dollar a token
    with pytest.raises(RunStopped, match="budget"):
        judge(fake, {**options, "max_cost": 5}, cache=tmp_path).grade(**TASKS[0])
    grade = judge(fake, options, cache=tmp_path).grade(**TASKS[0])
    assert all(verdict.reason for verdict in grade.verdicts)


def test_a_refused_reason_leaves_the_verdict_and_is_counted(fake):
    fake.script = [None, FakeReply(refusal="No.")]
    grade = judge(fake, {"explain": True}).grade("Take 5 mg.", ["Says mg"])
    assert (grade.passed, grade.verdicts[0].reason, grade.usage.calls) == (True, None, 2)


def test_a_reason_is_asked_of_the_replica_that_read_the_task(fake):
    with FakeJudge() as other:
        judge(fake, {"explain": True}, base_url=[fake.url, other.url]).grade_many(TASKS)
    for server in (fake, other):
        readings = sum("logprobs" in request.body for request in server.requests)
        assert len(server.requests) == 2 * readings > 0


def test_a_prompt_of_ones_own(fake, tmp_path):
    (path := tmp_path / "own.txt").write_text("{{ response }}\nCriterion: {{ criterion }}\nSo?")
    assert judge(fake, {"judge_prompt": path}).grade("Take 5 mg.", ["Says mg"]).passed
    assert fake.requests[0].text == "<response>\nTake 5 mg.\n</response>\nCriterion: Says mg\nSo?"


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("{{ criterion | upper }}", "SAYS MG"),
        ("{% if 'mg' in criterion %}dose{% endif %} {{ criterion }}", "dose Says mg"),
        ("{% filter replace('mg', 'g') %}{{ criterion }}{% endfilter %}", "Says g"),
    ],
)
def test_a_prompt_may_work_on_the_criterions_text(fake, tmp_path, shown, expected):
    (path := tmp_path / "own.txt").write_text("{{ response }}\n" + shown)
    judge(fake, {"judge_prompt": path}).grade("Take 5 mg.", ["Says mg"])
    assert fake.requests[0].text.endswith(f"</response>\n{expected}")


def test_files_are_judged_only_if_they_fit_in_the_prompt(fake, tmp_path):
    (path := tmp_path / "dose.txt").write_text("Take 5 mg daily.")
    assert judge(fake).grade("", ["Says daily"], files=[path]).passed
    [verdict] = judge(fake, {"inline_chars": 5}).grade("", ["Says mg"], files=[path]).verdicts
    assert verdict.error.kind == "needs_tools" and "--verdict-only" in verdict.error.message


@pytest.mark.parametrize("preset", ["clbench", "healthbench"])
def test_a_preset_keeps_its_view_and_scoring_but_not_its_sampling(fake, preset, tmp_path):
    asking, reasoning = judge(fake, preset=preset), fake.judge(preset=preset)
    grade = asking.grade("Take 5 mg.", ["Says mg", "Says ml"], prompt="How much?")
    body = fake.requests[0].body
    assert (body["temperature"], body["max_tokens"], body.get("reasoning_effort")) == (1, 1, None)
    assert ("How much?" in fake.requests[0].text) == (preset == "healthbench")
    assert grade.scoring == reasoning.config.options.scoring
    asking.save(tmp_path / "judge.json")
    for again in (
        Judge.load(tmp_path / "judge.json"),
        Judge.from_config(from_settings(grade.judge)),
    ):
        assert again.grader().settings == grade.judge


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"options": {"samples": 3}}, "samples"),
        ({"options": {"show_weights": True}}, "show_weights"),
        ({"criteria_per_call": "all"}, "criteria_per_call"),
        ({"reasoning_effort": "low"}, "reasoning_effort"),
        ({"options": {"params": {"temperature": 0}}}, "the parameter temperature"),
        ({"options": {"params": {"extra_body": {"max_tokens": 9}}}}, "the parameter max_tokens"),
    ],
)
def test_what_has_no_meaning_for_one_token_is_refused(fake, settings, named):
    with pytest.raises(InputError, match=f"leave out {named}"):
        judge(fake, **settings)


def test_functions_and_batches_are_refused(fake):
    with pytest.raises(InputError, match="leave out verdict_only"):
        Judge.from_function(lambda messages: "Yes", name="f", options=ON)
    with pytest.raises(InputError, match="needs live calls"):
        grade_batch(judge(fake), TASKS)


def unsure_of_ml(request):
    is_unsure = request.model == "small" and request.criteria[""] == "Says ml"
    return FakeReply(top_tokens={"Yes": 0.6, "No": 0.4}) if is_unsure else None


def test_a_cascade_passes_on_what_the_server_is_unsure_of(fake, cli, write_jsonl):
    fake.script = unsure_of_ml
    flags = ["--model=small", "--verdict-only", "--escalate-to=large", "--confidence=0.9"]
    ran = cli("grade", write_jsonl(TASKS), "--base-url", fake.url, *flags, "-o", "grades.jsonl")
    assert ran.code == 0, ran.err
    for grade in load_grades("grades.jsonl"):
        kept, passed_on = grade.verdicts
        assert (kept.judge, kept.status, kept.probability) == ("small", "met", 0.95)
        assert (passed_on.judge, passed_on.status) == ("large", "unmet") and passed_on.reason
        assert passed_on.votes[0].probability == 0.6
    asked = [(request.model, "logprobs" in request.body) for request in fake.requests]
    assert sorted(asked) == [("large", False)] * 20 + [("small", True)] * 40


def test_one_prompt_cant_serve_both_judges_of_a_cascade(fake, cli, write_jsonl, tmp_path):
    (path := tmp_path / "own.txt").write_text("{{ response }}\nCriterion: {{ criterion }}\nSo?")
    flags = ["--model=small", "--base-url", fake.url, "--verdict-only", "--judge-prompt", path]
    ran = cli("grade", write_jsonl(TASKS), *flags, "--escalate-to=large", "--confidence=0.9")
    assert ran.code == 2 and "different prompts" in " ".join(ran.err.split())
    assert cli("grade", write_jsonl(TASKS[:1]), *flags, "--panel=b").code == 0


def test_a_presets_note_claims_neither_its_protocol_nor_its_prompt(fake, cli, write_jsonl):
    flags = ["--model=m", "--base-url", fake.url, "--verdict-only", "--preset=healthbench"]
    said = " ".join(cli("grade", write_jsonl(TASKS[:1]), *flags).err.split())
    assert "Only the scoring and" in said and "--judge-prompt" not in said


def test_a_panel_of_verdict_only_judges(fake, cli, write_jsonl):
    fake.script = unsure_of_ml
    flags = ["--model=small", "--panel=b", "--panel=c", "--verdict-only", "-o", "grades.jsonl"]
    assert cli("grade", write_jsonl(TASKS[:1]), "--base-url", fake.url, *flags).code == 0
    verdict = load_grades("grades.jsonl")[0].verdicts[1]
    assert verdict.status == "unmet"
    assert [vote.probability for vote in verdict.votes] == [0.6, 0.05, 0.05]


def test_audit_fits_it_and_finds_it_a_cascade(fake, cli, write_jsonl):
    """The small judge is sure of mg, and says Yes to ml at 0.6, where people say no."""
    fake.script = unsure_of_ml
    rows = [{**TASKS[0], "id": n, "response": f"Take {n} mg."} for n in range(150)]
    tasks = write_jsonl(rows)
    labels = [
        {"id": row["id"], "criterion": id, "rater": "ann", "label": label}
        for row in rows
        for id, label in (("c1", "met"), ("c2", "unmet"))
    ]
    labelled = ["--labels", write_jsonl(labels, "labels.jsonl")]
    server = ["grade", tasks, "--base-url", fake.url]
    cli(*server, "--model=small", "--verdict-only", "-o", "small.jsonl")
    cli(*server, "--model=large", "-o", "large.jsonl")
    asked = len(fake.requests)
    for flags in (["--fit=fit.json"], ["large.jsonl", "--cascade=cascade.json"]):
        ran = cli("audit", "small.jsonl", *flags, *labelled)
        assert ran.code == 0 and "warning" not in ran.err, ran.err
        path = flags[-1].partition("=")[2]
        assert cli("grade", tasks, "--judge", path, "-o", "again.jsonl").code == 0
        found = {tuple(v.status for v in grade.verdicts) for grade in load_grades("again.jsonl")}
        assert found == {("met", "unmet")}
    assert len(fake.requests) == asked
    ran = cli("grade", tasks, "--judge=cascade.json", "--verdict-only")
    assert ran.code == 2 and "one of a cascade's judges" in ran.err
