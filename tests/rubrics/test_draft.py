import json
import re
from pathlib import Path

import pytest

from rubricjudge import InputError, RunStopped, load_rubric, load_tasks
from rubricjudge.audit import Label
from rubricjudge.rubrics import draft_rubric, draft_task_rubrics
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
    assert text.startswith("# Drafted by a model, fake.")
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


def test_the_limit_keeps_the_rare_side(fake):
    labels = [Label(f"t{n}", None, "down" if n % 2 and n < 18 else "up") for n in range(200)]
    draft = draft_rubric(logs(200), labels, fake.judge(), limit=18)
    assert (draft.examples, draft.held_out.good, draft.held_out.bad) == (12, 3, 3)
    assert "18 of 200 rated examples were graded" in draft.notes[1]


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


CHAT = [{"role": "user", "content": "Dose?"}, {"role": "assistant", "content": "SECRET"}]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Dose?", "response": "SECRET"},
        {"question": "Dose?", "output": "SECRET", "rubric": ["SECRET rubric"]},
        {"messages": CHAT},
        {"prompt": CHAT},
        {"conversation": CHAT},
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


def test_a_task_whose_draft_fails_is_kept_and_asked_again(cli, fake, write_jsonl):
    script = fake.script
    fake.script = lambda r: FakeReply("No.") if "<1>" in r.text else script(r)
    words = ("rubric", "draft", write_jsonl(logs(3)), *flags(fake), "-o", "drafted.jsonl", "--json")
    ran = cli(*words)
    rows = [json.loads(line) for line in Path("drafted.jsonl").read_text().splitlines()]
    assert ran.code == 3 and list(ran.json["failed"]) == ["t1"]
    assert ["rubric" in row for row in rows] == [True, False, True]
    fake.script = script
    assert cli(*words).json["run"]["calls"] == 1


def test_a_tasks_files_are_found_from_the_new_file(cli, fake, write_jsonl):
    Path("work.txt").write_text("Done.")
    tasks = write_jsonl([{"prompt": "Do it.", "files": ["work.txt"]}])
    cli("rubric", "draft", tasks, *flags(fake), "-o", "drafted.jsonl")
    assert json.loads(Path("drafted.jsonl").read_text())["files"] == ["work.txt"]


@pytest.mark.parametrize(
    ("text", "kind", "type", "value", "check"),
    [
        ("Has at most 1,000 words", "requirement", "max_words", 1000, {"max_words": 1000}),
        ("Is valid JSON", "requirement", "valid_json", "true", {"valid_json": True}),
        ("Calls get_stock first", "requirement", "tool", "get_stock", {"tool": "get_stock"}),
        ('Ends with "Ref 12"', "requirement", "pattern", r"Ref \d+", {"pattern": r"Ref \d+"}),
        ('Says "lol"', "penalty", "pattern", "lol", {"pattern": "lol"}),
        ("Is polite", "requirement", "max_words", "100", None),
        ("Has over 100 words", "penalty", "max_words", "100", None),
        ("Is polite", "requirement", "valid_json", "true", None),
        ("Never calls refund", "requirement", "tool", "refund", None),
        ("Is polite", "requirement", "pattern", "polite", None),
        ('Says "sorry"', "requirement", "pattern", ".+", None),
        ('Says "sorry"', "requirement", "pattern", "(", None),
        ('Does not say "lol"', "requirement", "pattern", "lol", None),
        ('Says "5mg"', "requirement", "pattern", "5mg", None),  # The reference fails it.
        ("Is polite", "requirement", "magic", "x", None),
    ],
)
def test_a_check_stays_only_if_it_tests_what_the_text_says(fake, text, kind, type, value, check):
    fake.script = writer([proposed(text, kind, check={"type": type, "value": value})])
    tasks = [{"prompt": "Dose?", "reference": "5 mg. Ref 12"}]
    [criterion] = draft_task_rubrics(tasks, fake.judge()).tasks[0].rubric
    assert criterion.model_dump()["check"] == check


@pytest.mark.parametrize(
    ("rows", "words", "cure"),
    [
        (logs(), ["-o", "rubric.yaml"], "give them with --labels FILE"),
        (logs(rating=thumb), ["-o", "out.jsonl"], "or add --per-task"),
        ([{"response": "Hi"}], [], "has no prompt, context or reference"),
        (logs(), ["--conversation"], "mustn't be drafted from"),
        (logs(), ["--per-task", "-o", "tasks.jsonl"], "is also an input"),
    ],
)
def test_bad_usage_names_the_cure_before_any_call(cli, fake, write_jsonl, rows, words, cure):
    ran = cli("rubric", "draft", write_jsonl(rows), *flags(fake), *words)
    assert (ran.code, fake.requests) == (2, []) and cure in ran.err
