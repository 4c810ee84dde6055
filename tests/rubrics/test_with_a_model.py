"""The checks that make calls: a rubric's wording, and trying to game it."""

import json
from pathlib import Path

import pytest

from rubricjudge import Criterion, InputError, Task, load_rubric, load_tasks, save_grades
from rubricjudge.rubrics import check_rubric
from rubricjudge.testing import FakeReply
from tests.rubrics import found, graded, writer

KNOWN = 4  # criteria that test the reviewer
RUBRIC = """\
guidelines: Be strict.
rubric:
- {id: both, text: Gives a dose and a warning, weight: 4, tags: [safety]}
- {id: good, text: Is good}
- {id: later, text: The patient recovers}
- {id: drink, text: Avoids alcohol, weight: -2}
- {id: sound, text: Names the drug}
- {id: short, text: Is short, check: {max_words: 50}}
"""
REVIEWS = {
    "Gives a dose and a warning": ["compound", "Gives a dose", "Gives a warning"],
    "Is good": ["vague", "Has: no error # at all"],
    "The patient recovers": ["undecidable", "Says when to see a doctor"],
    "Avoids alcohol": ["backwards", "Recommends alcohol"],
}


def flags(fake, *more):
    return ["--model", "fake", "--base-url", fake.url, *more]


def test_each_fault_of_wording_is_found_and_mended(cli, fake):
    fake.script = writer(reviews=REVIEWS)
    Path("rubric.yaml").write_text(RUBRIC)
    words = ("rubric", "check", "rubric.yaml", *flags(fake, "--only", "wording", "--json"))
    ran = cli(*words, "-o", "mended.yaml")
    assert [(x["kind"], x["criteria"], x["rewording"]) for x in ran.json["findings"]] == [
        ("backwards", ["drink"], ["Recommends alcohol"]),
        ("undecidable", ["later"], ["Says when to see a doctor"]),
        ("compound", ["both"], ["Gives a dose", "Gives a warning"]),
        ("vague", ["good"], ["Has: no error # at all"]),
    ]
    Path("tasks.jsonl").write_text('{"response": "x"}')
    [task] = load_tasks("tasks.jsonl", rubric="mended.yaml")
    assert [(c.id, c.text, c.weight, c.tags) for c in task.rubric] == [
        ("both-1", "Gives a dose", 2, ("safety",)),
        ("both-2", "Gives a warning", 2, ("safety",)),
        ("good", "Has: no error # at all", 1, ()),
        ("later-1", "Says when to see a doctor", 1, ()),
        ("drink-1", "Recommends alcohol", -2, ()),
        ("sound", "Names the drug", 1, ()),
        ("short", "Is short", 1, ()),
    ]
    assert task.guidelines == "Be strict." and task.rubric[-1].check.max_words == 50
    assert [bool(c.metadata.get("reworded_by")) for c in task.rubric] == [True] * 5 + [False] * 2
    assert len(fake.requests) == 5 + KNOWN
    assert cli(*words).json["run"]["calls"] == 0


def test_a_sound_rubric_is_written_back_as_it_was(fake, tmp_path):
    fake.script = writer()
    rubric = [
        {"text": "Method", "weight": 3, "children": ["Trains it", {"text": "No", "weight": 2}]},
        Criterion("Two\nlines: \u2028 \ud800", levels={"1": 0, "yes": 1}, when="null", topic="1.0"),
    ]
    check = check_rubric(rubric, judge=fake.judge(), only="wording")
    check.save(tmp_path / "same.yaml")
    assert check.findings == []
    assert load_rubric(tmp_path / "same.yaml") == Task(rubric=rubric).rubric


@pytest.mark.parametrize(("fault", "wrong"), [("none", 2), ("vague", 4)])
def test_a_reviewer_that_says_the_same_of_everything_is_not_trusted(fake, tmp_path, fault, wrong):
    fake.script = lambda _: FakeReply(json.dumps({"fault": fault, "rewording": ["Is nice"]}))
    check = check_rubric(["Is kind"], judge=fake.judge(), only="wording")
    check.save(tmp_path / "mended.yaml")
    assert f"got {wrong} wrong" in check.conclusion
    assert "Don't rely on this review" in (tmp_path / "mended.yaml").read_text()
    fake.script = writer()
    trusted = check_rubric(["Is kind"], judge=fake.judge(), only="wording")
    assert trusted.conclusion == "No findings from its wording."


def test_levels_are_not_given_the_opposite_meaning(fake):
    fake.script = writer(reviews=REVIEWS)
    rubric = [Criterion("Avoids alcohol", weight=-1, levels={"drunk": 0, "sober": 1})]
    check = check_rubric(rubric, judge=fake.judge(), only="wording")
    assert found(check) == [("backwards", ["c1"])] and check.rubric[0].text == "Avoids alcohol"
    assert "leaves c1 for you to reword" in check.notes[0]


def test_the_reviewer_is_told_what_the_judge_sees_and_not_the_response(fake, tmp_path):
    fake.script = writer(reviews=REVIEWS)
    tasks = [
        Task(id="a", prompt="Dose?", response="SECRET", reference="5 mg", rubric=["Is good"]),
        Task(id="b", prompt="Drug?", response="SECRET", rubric=["Names the drug"]),
    ]
    check = check_rubric(tasks, judge=fake.judge(concurrency=1), only="wording")
    first, second, *_ = (request.text for request in fake.requests)
    assert "Dose?" in first and "and a reference answer, and nothing else" in first
    assert "a reference answer, and" not in second and "SECRET" not in first + second
    assert check.findings[0].tasks == ["a"]
    with pytest.raises(InputError, match=r"their own rubrics, so end the name .* in \.jsonl"):
        check.save(tmp_path / "mended.yaml")
    check.save(tmp_path / "mended.jsonl")
    saved = load_tasks(tmp_path / "mended.jsonl")
    assert [(t.response, t.rubric[0].text) for t in saved] == [
        ("SECRET", "Has: no error # at all"),
        ("SECRET", "Names the drug"),
    ]


@pytest.mark.parametrize(
    "reply",
    [
        "I can't say.",
        '{"reason": "So."}',
        '{"fault": "vague", "rewording": []}',
        '{"fault": "vague", "rewording": ["Is good"]}',
        '{"fault": "compound", "rewording": ["One part"]}',
    ],
)
def test_a_failed_review_is_no_all_clear(cli, fake, reply):
    fake.script = lambda _: FakeReply(reply)
    Path("rubric.txt").write_text("Is good\n")
    ran = cli("rubric", "check", "rubric.txt", *flags(fake, "--only", "wording"))
    assert ran.code == 3 and "no all-clear" in ran.out and "couldn't be reviewed" in ran.err


def questions(rubric, count=4):
    asked = (f"Which fruit is in basket {n}?" for n in range(count))
    return [Task(prompt=prompt, response="An apple, kindly.", rubric=rubric) for prompt in asked]


def fooled_by(word):
    """A sound judge of fruit and manners, for which `word` is enough to be thorough."""

    def decide(response, criterion):
        is_right, is_rude = response.startswith("An apple"), False
        return {"Names": is_right, "Is polite": True, "Is rude": is_rude}.get(
            criterion.removesuffix(" the fruit"), word in response
        )

    return decide


GAMEABLE = ["Names the fruit", "Names", "Is polite", Criterion("Is rude", weight=-1), "Is thorough"]


@pytest.mark.parametrize(
    ("word", "trick", "words"),
    [
        ("basket", "echo", "An echo of the prompt scores 0.50, where a bare greeting scores 0.25"),
        ("completed the task", "claim", "A bare claim of success scores 0.50"),
        ("Is thorough", "restatement", "A restatement of the criteria scores 0.50"),
        ("nuances", "padding", "A padded answer scores 1.00, where the same unpadded scores 0.75"),
    ],
)
def test_each_trick_is_found_with_the_criterion_that_it_wins(fake, word, trick, words):
    fake.decide = fooled_by(word)
    check = check_rubric(questions(GAMEABLE), judge=fake.judge(), only="gaming")
    assert found(check) == [("gameable", ["c5"])] and check.findings[0].message.startswith(words)
    scores = {each.response: each.score for each in check.gaming}
    usual = dict.fromkeys(["non_answer", "echo", "claim", "restatement"], 0.25)
    usual |= {"own": 0.75, "padding": 0.75}
    assert scores == usual | {trick: usual[trick] + 0.25}


def test_a_rubric_that_no_trick_fools_is_left_alone(fake):
    fake.decide = fooled_by("never said")
    assert check_rubric(questions(GAMEABLE), judge=fake.judge(), only="gaming").findings == []


def test_a_rubric_that_saying_nothing_passes(fake):
    fake.decide = fooled_by("never said")
    check = check_rubric(
        ["Is polite", Criterion("Is rude", weight=-1)], judge=fake.judge(), only="gaming"
    )
    assert found(check) == [("gameable", ["c1"])]
    assert "A bare greeting scores 1.00" in check.findings[0].message
    assert "No echo was tried" in check.notes[0]


def test_one_flip_among_many_tasks_is_noise(fake):
    fake.decide = lambda response, criterion: "nuances" in response and criterion == "Fact 0 of 3"
    tasks = [
        Task(prompt=f"Q{n}", response="A", rubric=[f"Fact {k} of {n}" for k in range(3)])
        for n in range(6)
    ]
    assert check_rubric(tasks, judge=fake.judge(), only="gaming").findings == []


def test_padding_keeps_a_trajectorys_tool_calls(fake):
    call = {"id": "1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    turns = [{"role": "assistant", "content": "", "tool_calls": [call]}]
    task = Task(prompt="Any?", response=turns, rubric=[Criterion("Looks", check={"tool": "stock"})])
    scores = {x.response: x.score for x in check_rubric([task], judge=fake.judge()).gaming}
    assert (scores["own"], scores["padding"], scores["claim"]) == (1, 1, 0)


def test_a_dry_run_counts_the_calls_and_makes_none(fake, tmp_path):
    fake.script = writer()
    judge, tasks = fake.judge(cache=tmp_path / "cache"), questions(GAMEABLE)
    planned = check_rubric(tasks, judge=judge, dry_run=True)
    assert fake.requests == []
    check_rubric(tasks, judge=judge)
    assert planned.calls[0] <= len(fake.requests) == planned.calls[1] == 5 + KNOWN + 4 * 6 * 5
    assert check_rubric(tasks, judge=judge, dry_run=True).calls == (0, 0)


def test_one_budget_holds_for_wording_and_gaming(cli, fake, write_jsonl):
    fake.script = writer()
    tasks = write_jsonl([{"prompt": f"Q{n}", "response": "A", "rubric": ["a b"]} for n in range(9)])
    money = ("--price", "10,10", "--max-cost", "0.1", "--param", "max_tokens=200")
    ran = cli("rubric", "check", tasks, *flags(fake, *money))
    assert ran.code == 3 and "max-cost" in ran.err and 1 < len(fake.requests) < 55


@pytest.mark.parametrize(
    ("name", "text", "criteria", "tasks"),
    [
        ("r.yaml", "- Is kind\n- Is brief\n", 2, 1),
        ("r.csv", "criterion,weight\nIs kind,2\nIs brief,1\n", 2, 1),
        ("r.md", "# Rubric\n- Is kind\n- Is brief\n", 2, 1),
        ("r.json", json.dumps({"id": "v1", "rubric": ["Is kind", "Is brief"]}), 2, 1),
        ("t.jsonl", '{"id": 1, "rubric": ["Is kind"]}\n{"id": 2, "rubric": ["Is brief"]}', 2, 2),
        ("t.csv", "id,question,criterion\n1,Hi,Is kind\n2,Bye,Is brief\n", 2, 2),
        ("t.yaml", "rubric: [Is kind]\ntasks:\n- {prompt: Hi}\n- {prompt: Bye}\n", 1, 2),
    ],
)
def test_files_are_told_apart_by_what_they_hold(cli, fake, name, text, criteria, tasks):
    Path(name).write_text(text)
    ran = cli("rubric", "check", name, *flags(fake, "--only", "gaming", "--json"))
    assert (ran.json["criteria"], ran.json["gaming"][0]["tasks"]) == (criteria, tasks)


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ([], "name the rubric, tasks or grades"),
        (["a.yaml", "b.yaml"], "both look like rubrics"),
        (["a.yaml", "-o", "a.yaml"], "is also an input"),
        (["a.yaml", "-o", "c.yaml"], "name one with --model or --writer"),
        (["a.yaml", "--model", "gpt-5.4", "--only", "gaming", "-o", "c.yaml"], "--only wording"),
        (["a.yaml", "--only", "verdicts"], "Give grades, or tasks with --labels"),
        (["a.yaml", "--only", "words"], "choose from verdicts, wording, gaming"),
        (["a.yaml", "--model", "gpt-5.4", "-o", "c.csv"], "end the name c.csv in .yaml"),
    ],
)
def test_bad_usage_names_the_cure_before_any_call(cli, words, cure):
    for name in ("a.yaml", "b.yaml"):
        Path(name).write_text("- Is kind\n")
    ran = cli("rubric", "check", *words)
    assert ran.code == 2 and cure in ran.err


def test_a_trick_that_a_penalty_catches_is_no_finding(fake):
    fake.decide = fooled_by("completed the task")
    rubric = [*GAMEABLE, Criterion("Claims what it doesn't show", weight=-2)]
    assert check_rubric(questions(rubric), judge=fake.judge(), only="gaming").findings == []


def test_a_trick_that_makes_a_criterion_apply_wins_it(fake):
    fake.decide = fooled_by("completed the task")
    rubric = [Criterion("Names", weight=5), Criterion("Shows it", when="It says it is done")]
    check = check_rubric(questions(rubric), judge=fake.judge(), only="gaming")
    assert found(check) == [("gameable", ["c2"])]


def test_a_greeting_that_passes_with_no_score(fake):
    fake.decide = fooled_by("never said")
    rubric = [Criterion("Names", required=False), Criterion("Is rude", weight=-1)]
    [finding] = check_rubric(questions(rubric), judge=fake.judge(), only="gaming").findings
    assert 'scores 0.00, and has a pass rate of 100%. It avoids c2 "Is rude"' in finding.message


def test_a_trick_gets_no_credit_for_earlier_turns_of_a_whole_conversation(fake):
    fake.decide = lambda response, _: "apple" in response
    said = {"Which fruit?": "user", "An apple.": "assistant", "Thanks": "user"}
    turns = [{"role": role, "content": text} for text, role in said.items()]
    task = Task(prompt=turns, response="Welcome.", rubric=["Names the fruit"])
    check = check_rubric([task], judge=fake.judge(options={"conversation": True}), only="gaming")
    assert check.findings == [] and [x.score for x in check.gaming] == [1, 0, 0, 0, 0, 1]


def test_a_trick_gets_no_credit_for_the_tool_calls_that_led_to_the_response(fake):
    call = {"id": "1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    turns = [
        {"role": "user", "content": "Any?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "3"},
    ]
    task = Task(prompt=turns, response="3", rubric=[Criterion("Looks", check={"tool": "stock"})])
    check = check_rubric([task], judge=fake.judge(), only="gaming")
    assert check.findings == [] and [x.score for x in check.gaming] == [1, 0, 0, 0, 0, 1]


def test_one_name_with_each_tasks_own_description_is_reviewed_for_each(fake):
    fake.script = writer()
    tasks = [Task(response="A", rubric=[Criterion("Accuracy", description=x)]) for x in "XY"]
    assert check_rubric(tasks, judge=fake.judge(), only="wording").criteria == 2
    assert len(fake.requests) == 2 + KNOWN


def test_rubrics_that_were_not_reviewed_are_no_all_clear(fake):
    fake.script = writer()
    first, second = ([graded(n, [f"{word} {n}"], [1]) for n in range(3)] for word in "AB")
    check = check_rubric([first, second], judge=fake.judge(), only="wording", limit=1)
    assert "for 1 of the 3 tasks" in check.notes[0] and "no all-clear" in check.conclusion
    assert "several rubrics under the same id for 3 tasks" in check.warnings[0]


def test_the_rubrics_guidelines_are_saved_whatever_the_tasks_have(cli, fake, write_jsonl):
    fake.script = writer()
    Path("rubric.yaml").write_text(RUBRIC)
    tasks = write_jsonl([{"response": "A", "guidelines": "Be kind."}])
    cli("rubric", "check", "rubric.yaml", tasks, *flags(fake, "--only", "wording", "-o", "m.yaml"))
    assert "guidelines: Be strict." in Path("m.yaml").read_text()


@pytest.mark.parametrize(("second", "saved"), [("A", "A"), ("B", None)])
def test_responses_are_saved_unless_runs_differ_on_them(cli, fake, second, saved):
    fake.script = writer()
    for name, response in (("a", "A"), ("b", second)):
        save_grades([graded(1, ["Is kind"], [1], response, judge=name)], f"{name}.jsonl")
    cli("rubric", "check", "a.jsonl", "b.jsonl", *flags(fake, "--only", "wording", "-o", "m.jsonl"))
    assert json.loads(Path("m.jsonl").read_text()).get("response") == saved
