import json
import re
import shlex
import warnings
from pathlib import Path

import pytest

from rubricjudge import InputError, RunStopped, Task, load_rubric, load_tasks
from rubricjudge.audit import Label
from rubricjudge.rubrics import draft_rubric, draft_task_rubrics
from rubricjudge.rubrics.drafting.related import related_groups
from rubricjudge.testing import FakeReply
from tests.rubrics import proposed, writer

# The fake judge finds a criterion met if its last word is in the response.
CRITERIA = [
    proposed("Gives the price"),
    proposed("Mentions the cost", importance="minor"),
    proposed("Says hello", importance="important"),
    proposed("Is rude", "penalty"),
    proposed("Swears oaths", "penalty", "minor"),
    proposed("Names the amount", when="Offers a refund"),
]


def logs(count=48, **columns):
    """Half are good. Of the bad ones, half lack the price and half are rude."""
    texts = ["hello price cost", "hello", "hello price cost", "hello price cost rude"]
    return [
        {"id": f"t{n}", "prompt": f"Question <{n}>", "response": f"{texts[n % 4]} {n}"}
        | {name: cell(n) for name, cell in columns.items()}
        for n in range(count)
    ]


def thumb(n):
    return "down" if n % 2 else "up"


def thumbs(count=48):
    return [Label(f"t{n}", None, thumb(n), reason=f"Remark <{n}>") for n in range(count)]


def flags(fake):
    return ["--model", "fake", "--base-url", fake.url]


@pytest.fixture
def fake(fake):
    fake.script = writer(CRITERIA)
    return fake


def test_a_rubric_is_drafted_pruned_and_tried(fake):
    draft = draft_rubric(logs(), thumbs(), fake.judge())
    assert [(each.criterion.id, each.kept, each.why) for each in draft.tried] == [
        ("c1", True, "tells them apart"),
        ("c2", False, "repeats c1"),
        ("c3", False, "separates nothing"),
        ("c4", True, "tells them apart"),
        ("c5", True, "untried: no example has this fault"),
        ("c6", True, "untried: its condition never held"),
    ]
    assert [(c.weight, c.required) for c in draft.rubric] == [
        (3, True),
        (-3, True),
        (-1, False),
        (3, True),
    ]
    assert (draft.held_out.good, draft.held_out.bad, draft.held_out.auroc) == (8, 8, 1)
    assert "its score tells good from bad (AUROC 1.00" in draft.conclusion
    assert "Kept 4 of 6 criteria, 2 of them untried." in draft.conclusion


def test_what_is_held_out_plays_no_part_in_drafting_or_pruning(fake):
    tasks = [task | {"group": f"g{n // 4}"} for n, task in enumerate(logs())]
    draft_rubric(tasks, thumbs(), fake.judge())
    written, *graded = fake.requests

    def numbers(requests):
        return {int(n) for request in requests for n in re.findall(r"<(\d+)>", request.text)}

    # A dropped criterion is asked about only while pruning.
    pruned_on = numbers(r for r in graded if "Says hello" in r.criteria.values())
    held_out = numbers(graded) - pruned_on
    assert len(held_out) == 16 and numbers([written]) == pruned_on
    assert {n // 4 for n in held_out}.isdisjoint(n // 4 for n in pruned_on)


def test_a_rubric_that_tells_nothing_apart_says_so(fake):
    fake.script = writer([proposed("Says hello"), proposed("Says goodbye")])
    draft = draft_rubric(logs(), thumbs(), fake.judge())
    assert len(draft.rubric) == 2 and draft.held_out.auroc == 0.5
    assert (
        "No criterion told" in draft.conclusion and "can't show that it beats" in draft.conclusion
    )


def test_the_file_is_marked_and_a_dropped_criterion_can_be_put_back(cli, fake, write_jsonl):
    nasty = 'Says "hi"\n- text: injected\x85 # hello'
    fake.script = writer([*CRITERIA[:2], proposed(nasty)])
    tasks = write_jsonl(logs(thumbs=thumb, comment=lambda n: f"Remark <{n}> " + "and so on " * 20))
    ran = cli("rubric", "draft", tasks, *flags(fake), "-o", "rubric.yaml")
    assert ran.code == 0 and "warning" not in ran.err and "Remark" in fake.requests[0].text
    text = Path("rubric.yaml").read_text()
    assert text.startswith("# Drafted by a model, fake.") and "null" not in text
    assert [(c.id, c.metadata) for c in load_rubric("rubric.yaml")] == [
        ("c1", {"drafted_by": "fake"})
    ]
    Path("rubric.yaml").write_text(re.sub(r"(?m)^# (?=- |  )", "", text))
    assert [c.text for c in load_rubric("rubric.yaml")][1:] == [
        "Mentions the cost",
        " ".join(nasty.split()),
    ]
    assert cli("grade", tasks, "--rubric", "rubric.yaml", *flags(fake), "--json").code == 0

    edited, calls = Path("rubric.yaml").read_text(), len(fake.requests)
    cli("rubric", "draft", tasks, *flags(fake), "-o", "rubric.yaml")
    assert Path("rubric.earlier-1.yaml").read_text() == edited and len(fake.requests) == calls
    assert cli("rubric", "draft", tasks, *flags(fake)).out == text


@pytest.mark.parametrize(
    ("columns", "more"),
    [
        ({"rating": lambda n: 2 if n % 2 else 4 + n % 4 // 2}, []),
        ({"feedback": lambda n: {"score": 1 - n % 2, "comment": "Hm"}}, []),
        ({"feedback": lambda n: json.dumps({"value": 1 - n % 2}) if n else ""}, []),
        ({"feedback.score": lambda n: 1 - n % 2}, []),
        ({"feedback": lambda n: [{"score": 1 - n % 2}] if n else []}, ["label=feedback.0.score"]),
        ({"metadata": lambda n: {"ux": {"ok": 1 - n % 2}}}, ["label=metadata.ux.ok"]),
        ({"label": lambda n: "billing", "rating": thumb}, ["ignore=label"]),
        ({"label": lambda n: "billing", "rating": thumb}, ["label=rating"]),
        ({"Thumbs up?": lambda n: n % 2 == 0}, []),
        (
            {"csat": lambda n: "sad" if n % 2 else "glad"},
            ["label=csat", "label:sad=0", "label:glad=1"],
        ),
    ],
)
def test_ratings_are_found_in_the_logs_own_columns(cli, fake, write_jsonl, columns, more):
    maps = [word for each in more for word in ("--map", each)]
    ran = cli("rubric", "draft", write_jsonl(logs(**columns)), *flags(fake), *maps, "--json")
    assert ran.json["held_out"]["auroc"] == 1


def test_comments_reach_the_writer_alone_and_those_with_no_rating_are_counted(fake, write_jsonl):
    def feedback(n):
        return {"text": f"Remark <{n}> " + "and so on " * 20} | ({"score": n % 2} if n > 2 else {})

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        draft = draft_rubric(write_jsonl(logs(18, feedback=feedback)), None, fake.judge())
    assert ["Remark" in request.text for request in fake.requests[:2]] == [True, False]
    assert draft.warnings == ["left out for having no rating: 3 comments"]


def held_out_and_seen(fake, tasks):
    """The numbers of the responses that were held out, and of those drafted from or pruned on."""
    fake.script = writer(CRITERIA[:3])
    draft_rubric(tasks, thumbs(len(tasks)), fake.judge())
    seen = [r for r in fake.requests if "Says hello" in r.criteria.values()]
    every, seen = (
        {int(n) for r in requests for n in re.findall(r"(?:hello|cost|rude) (\d+)", r.text)}
        for requests in (fake.requests, [fake.requests[0], *seen])
    )
    return every - seen, seen


def test_responses_to_one_prompt_stay_on_one_side(fake):
    tasks = [task | {"prompt": f"Question {n // 4}"} for n, task in enumerate(logs())]
    held, seen = held_out_and_seen(fake, tasks)
    assert len(held) == 16 and {n // 4 for n in held}.isdisjoint(n // 4 for n in seen)


def test_a_set_with_one_prompt_still_has_responses_held_out(fake):
    held, _ = held_out_and_seen(fake, [task | {"prompt": "Greet me."} for task in logs()])
    assert len(held) == 16


def test_the_rows_of_one_conversation_stay_on_one_side(fake):
    tasks = logs()
    for first, second in zip(tasks[::2], tasks[1::2], strict=True):
        said = [first["prompt"], first["response"], second["prompt"]]
        roles = zip(("user", "assistant", "user"), said, strict=True)
        second["prompt"] = [{"role": role, "content": text} for role, text in roles]
    held, seen = held_out_and_seen(fake, tasks)
    assert len(held) == 16 and {n // 2 for n in held}.isdisjoint(n // 2 for n in seen)


def test_a_repeated_row_joins_the_groups_that_it_is_in():
    tasks = [Task(prompt="Hi", response=text, rubric=["x"]) for text in "abcad"]
    assert related_groups(tasks, list("AABBC")) == list("AAAAC")


@pytest.mark.parametrize("models", ["a", "ab"])
def test_a_rating_of_another_models_response_is_not_this_ones(fake, models):
    tasks = [
        task | {"sample": at, "metadata": {"model": model}} | ({"response": "rude"} if at else {})
        for task in logs()
        for at, model in enumerate(models)
    ]
    labels = [
        Label(f"t{n}", None, thumb(n) if model == "a" else "down", model=model)
        for n in range(48)
        for model in "ab"
    ]
    draft = draft_rubric(tasks, labels, fake.judge())
    assert (draft.held_out.good, draft.held_out.auroc) == (8, 1)
    assert any("48 labels" in each for each in draft.warnings) == (models == "a")


def test_of_two_even_splits_the_more_central_is_taken(fake):
    tasks = logs(metadata=lambda n: {"rating": (5, 1, 0)[n % 3]})
    assert "ratings above 3 are" in draft_rubric(tasks, None, fake.judge()).warnings[0]


def test_a_rubric_that_the_tasks_have_plays_no_part(fake):
    rubric = [{"id": "helpful", "text": "Helps"}]
    tasks = [Task(**x, rubric=rubric) for x in logs(metadata=lambda n: {"helpful": thumb(n)})]
    assert draft_rubric(tasks, None, fake.judge()).held_out.auroc == 1


@pytest.mark.parametrize(
    ("tasks", "cure"),
    [(logs(), "there are no ratings"), (logs(2) * 2, "the id 't0' is used twice")],
)
def test_bad_tasks_from_python(fake, tasks, cure):
    with pytest.raises(InputError, match=cure):
        draft_rubric(tasks, None, fake.judge())


def test_the_next_command_runs(cli, fake, write_jsonl):
    rows = [
        {"prompt": x["prompt"], "Bot said": x["response"], "ok": x["ok"]}
        for x in logs(12, ok=thumb)
    ]
    maps = ["--map", "response=Bot said", "--map", "label=ok"]
    ran = cli("rubric", "draft", write_jsonl(rows), *flags(fake), *maps, "-o", "my rubric.yaml")
    words = shlex.split(ran.err.rpartition("  rubricjudge ")[2])
    assert cli(*words, *flags(fake)).code == 0


def test_the_limit_keeps_the_rare_side(fake):
    labels = [Label(f"t{n}", None, "down" if n % 2 and n < 18 else "up") for n in range(200)]
    draft = draft_rubric(logs(200), labels, fake.judge(), limit=18)
    assert (draft.examples, draft.held_out.good, draft.held_out.bad) == (12, 3, 3)
    assert "18 of 200 rated examples were graded" in draft.notes[-1]


def test_too_few_of_one_side(fake):
    with pytest.raises(InputError, match="3 good and 2 bad; rate more"):
        draft_rubric(logs(), thumbs(5), fake.judge())
    assert fake.requests == []


def test_a_judges_failure_drops_no_criterion(cli, fake, write_jsonl):
    script = writer(CRITERIA[:3])
    fake.script = lambda r: (
        FakeReply(refusal="No.") if "Says hello" in r.criteria.values() else script(r)
    )
    ran = cli("rubric", "draft", write_jsonl(logs(rating=thumb)), *flags(fake), "--json")
    assert ran.code == 3 and ran.json["tried"][2]["kept"] and ran.json["held_out"]["auroc"] is None
    assert "Too few of the examples held out got a score" in ran.json["conclusion"]
    assert "left out for having no score: 16 examples held out" in ran.json["warnings"]


def test_a_criterion_is_not_dropped_on_the_few_verdicts_that_a_failing_judge_gave(fake):
    script = writer(CRITERIA[:3])
    fake.script = lambda r: (
        FakeReply(refusal="No.")
        if "Says hello" in r.criteria.values() and not re.search("<[0-3]>", r.text)
        else script(r)
    )
    last = draft_rubric(logs(), thumbs(), fake.judge()).tried[2]
    assert (last.kept, last.good, last.bad) == (True, 1, 1)


def test_a_writer_that_gives_no_rubric_stops_the_run(fake):
    fake.script = writer([{"text": "Is kind"}])
    with pytest.raises(RunStopped, match="kind"):
        draft_rubric(logs(), thumbs(), fake.judge())


def test_the_embedded_judge_needs_a_writer(cli, write_jsonl):
    ran = cli("rubric", "draft", write_jsonl(logs(rating=thumb)))
    assert ran.code == 2 and "--writer" in ran.err


def test_a_dry_run_brackets_the_calls(fake, tmp_path):
    judge = fake.judge(cache=tmp_path / "cache")
    low, high = draft_rubric(logs(), thumbs(), judge, dry_run=True).calls
    assert fake.requests == []
    draft_rubric(logs(), thumbs(), judge)
    assert low == 1 + 32 * 4 < len(fake.requests) < high
    assert draft_rubric(logs(), thumbs(), judge, dry_run=True).calls == (0, 0)


def test_a_dry_run_says_how_the_ratings_were_read(cli, fake, write_jsonl):
    tasks = write_jsonl(logs(12, rating=lambda n: 4 + n % 2))
    assert "ratings above 4.5" in cli("rubric", "draft", tasks, *flags(fake), "--dry-run").err


CHAT = [{"role": "user", "content": "Dose?"}, {"role": "assistant", "content": "SECRET"}]
LOOKUP = [
    {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": "SECRET", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "SECRET"},
]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Dose?", "response": "SECRET"},
        {"question": "Dose?", "output": "SECRET", "rubric": ["SECRET rubric"]},
        {"messages": CHAT},
        {"prompt": CHAT},
        {"conversation": CHAT},
        {"messages": CHAT, "response": "SECRET"},
        {"messages": [CHAT[0], *LOOKUP, CHAT[1]]},
    ],
)
def test_a_tasks_own_rubric_is_drafted_without_its_response(cli, fake, write_jsonl, row):
    tasks = write_jsonl([row | {"context": "Leaflet", "reference": "5 mg", "topic": "x"}])
    assert cli("rubric", "draft", tasks, *flags(fake), "-o", "drafted.jsonl").code == 0
    [request], [task] = fake.requests, load_tasks("drafted.jsonl")
    assert all(part in request.text for part in ("Dose?", "Leaflet", "5 mg"))
    assert "SECRET" not in request.text
    assert (task.response, task.context, task.metadata["topic"]) == ("SECRET", ("Leaflet",), "x")
    assert [c.metadata for c in task.rubric] == [{"drafted_by": "fake"}] * 6


def test_responses_to_one_prompt_share_one_rubric_and_one_call(fake):
    tasks = [{"id": "a", "sample": n, "prompt": "Dose?", "response": str(n)} for n in range(3)]
    assert draft_task_rubrics(tasks, fake.judge(), dry_run=True).calls == (1, 1)
    assert len(draft_task_rubrics(tasks, fake.judge()).tasks) == 3 and len(fake.requests) == 1


def test_a_limit_says_what_it_left_out(fake):
    drafts = draft_task_rubrics(logs(5), fake.judge(), limit=2)
    assert (len(drafts.tasks), drafts.warnings) == (2, ["left out by the limit: 3 tasks"])


def test_a_sound_reply_is_taken_whole_and_at_once(fake):
    cases = [proposed("Apologises", "Requirement", "Minor", when) for when in ("Late", "Lost")]
    fake.script = writer([*cases, cases[0], proposed("Greets", when=False) | {"id": 3}])
    [task] = draft_task_rubrics(logs(1), fake.judge()).tasks
    assert [c.when for c in task.rubric] == ["Late", "Lost", None] and len(fake.requests) == 1


def test_a_task_whose_draft_fails_is_kept_and_asked_again(cli, fake, write_jsonl):
    script = fake.script
    fake.script = lambda r: FakeReply("No.") if "<1>" in r.text else script(r)
    words = ("rubric", "draft", write_jsonl(logs(3)), *flags(fake), "-o", "drafted.jsonl", "--json")
    ran = cli(*words)
    rows = [json.loads(line) for line in Path("drafted.jsonl").read_text().splitlines()]
    assert ran.code == 3 and list(ran.json["failed"]) == ["t1"]
    assert [(row["id"], "rubric" in row) for row in rows] == [
        ("t0", True),
        ("t2", True),
        ("t1", False),
    ]
    assert rows[2] == logs(2)[1]
    fake.script = script
    assert cli(*words).json["run"]["calls"] == 1


def test_a_tasks_files_are_found_from_the_new_file(cli, fake, write_jsonl):
    Path("work.txt").write_text("Done.")
    tasks = write_jsonl([{"prompt": "Do it.", "files": ["work.txt"]}])
    cli("rubric", "draft", tasks, *flags(fake), "-o", "drafted.jsonl")
    assert json.loads(Path("drafted.jsonl").read_text())["files"] == ["work.txt"]


@pytest.mark.parametrize(
    ("text", "kind", "check"),
    [
        ("Has at most 1,000 words", "requirement", {"max_words": 1000}),
        ("The reply is under 50 words.", "requirement", {"max_words": 49}),
        ("Has at least 100 words", "requirement", {"min_words": 100}),
        ("Has over 100 words", "penalty", {"min_words": 101}),
        ("Is valid JSON", "requirement", {"valid_json": True}),
        ("Calls the `get_stock` tool", "requirement", {"tool": "get_stock"}),
        ('Includes "Ref 12"', "requirement", {"pattern": r"(?i)\bRef\s+12\b"}),
        ('Says "LOL"', "penalty", {"pattern": r"\bLOL\b"}),
        ("Each bullet has at most 10 words", "requirement", None),
        ("Is valid JSON with a name and an age", "requirement", None),
        ("Is not valid JSON", "penalty", None),
        ("Never calls get_stock", "requirement", None),
        ("Calls get_stock first", "requirement", None),
        ("Calls back", "requirement", None),
        ("Calls the tool `refund`", "requirement", None),  # The task names no such tool.
        ('Ends with "Ref 12"', "requirement", None),
        ('Swears, as with "damn"', "penalty", None),
        ('Says "As a [role]"', "penalty", None),
        ('Does not say "lol"', "requirement", None),
        ('Says "5mg"', "requirement", None),  # The reference fails it.
        ("Is polite", "requirement", None),
    ],
)
def test_a_check_stays_only_if_it_tests_what_the_text_says(fake, text, kind, check):
    fake.script = writer([proposed(text, kind)])
    tasks = [{"prompt": "Dose?", "reference": "5 mg. Ref 12", "tools": [{"name": "get_stock"}]}]
    [criterion] = draft_task_rubrics(tasks, fake.judge()).tasks[0].rubric
    assert criterion.model_dump()["check"] == check


@pytest.mark.parametrize(
    ("rows", "words", "cure"),
    [
        (logs(), ["-o", "rubric.yaml"], "give them with --labels FILE"),
        (logs(rating=thumb), ["-o", "out.jsonl"], "or add --per-task"),
        ([{"response": "Hi"}], [], "has no prompt, context or reference"),
        ([{"prompt": "Hi", "Bot": "Yo", "rating": 1}], [], "--map response=COLUMN"),
        (logs(csat=thumb), ["--map", "label=cast"], "choose from 'csat'"),
        (logs(rating=lambda n: 5), [], "neither good nor bad: 48 responses"),
        (logs(), ["--writer", "big", "--price", "1,1", "--max-cost", "1"], "has its own price"),
        (logs(), ["--conversation"], "mustn't be drafted from"),
        (logs(), ["--per-task", "-o", "tasks.jsonl"], "is also an input"),
    ],
)
def test_bad_usage_names_the_cure_before_any_call(cli, fake, write_jsonl, rows, words, cure):
    ran = cli("rubric", "draft", write_jsonl(rows), *flags(fake), *words)
    assert (ran.code, fake.requests) == (2, []) and cure in ran.err
