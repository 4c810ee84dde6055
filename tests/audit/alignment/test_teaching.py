"""Lessons are learnt from a fake model whose verdicts depend on what its prompt shows.

Raters count a tomato as a fruit and rhubarb as none. The model has it the other way round, until
an example or a note about that word sets it right.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rubricjudge import Criterion, InputError, Judge, RunStopped, Task, Verdict
from rubricjudge.audit import Label, align
from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.teaching import teacher
from rubricjudge.audit.alignment.teaching.cases import Draft, halves, worked_examples
from rubricjudge.audit.alignment.teaching.keeping import Change, cross_validated, why_not_kept
from rubricjudge.model.hashing import digest
from rubricjudge.model.verdict import Fault
from rubricjudge.runs.writer import writer_for
from rubricjudge.testing import FakeJudge, FakeReply
from tests import ROOT

FRUIT, DISH = "Names a fruit", "Names a dish"
IS_FRUIT = {"apple": True, "tomato": True, "leek": False, "rhubarb": False}
PRICE = {"price": {"input": 1, "output": 1}}
_EXAMPLE = re.compile(r"Dish (\d+): (\w+)\n</example_response.*?Right verdict: (\w+)", re.DOTALL)


class Model:
    """As a writer, it learns from the raters' comments, `per_call` more words at a time."""

    def __init__(self):
        self.reads_examples = self.reads_notes = True
        self.per_call = 2
        self.fault = lambda request: None

    def __call__(self, request):
        return self.fault(request) or (self.judge if request.criteria else self.write)(request)

    def judge(self, request):
        word, believed = request.response.split()[-1], {"apple": True, "rhubarb": True}
        if self.reads_examples:
            believed |= {w: verdict == "met" for _, w, verdict in _EXAMPLE.findall(request.text)}
        if self.reads_notes:
            believed |= {w: not no for w, no in re.findall(r"- (\w+) is (not )?one", request.text)}
        is_met = believed.get(word, False) or request.criteria[""] == DISH
        return FakeReply(json.dumps({"reason": "So.", "verdict": "met" if is_met else "unmet"}))

    def write(self, request):
        known = re.findall(r"^\w+ is (?:not )?one", request.text, re.MULTILINE)
        said = re.findall(r"To me, (\w+ is (?:not )?one)", request.text)
        new = sorted(set(said) - set(known))[: self.per_call]
        return FakeReply(json.dumps({"notes": [*known, *new]}))


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def fake(model):
    with FakeJudge(script=model) as server:
        yield server


def labelled(count=72, rubric=(FRUIT,)):
    tasks, labels = [], []
    for number, word in zip(range(count), list(IS_FRUIT) * count, strict=False):
        task = Task(id=number, group=number // 4, response=f"Dish {number}: {word}", rubric=rubric)
        tasks.append(task)
        comment = f"To me, {word} is {'' if IS_FRUIT[word] else 'not '}one"
        reason = comment if word in ("tomato", "rhubarb") else None
        for each in task.rubric:
            labels.append(
                Label(task.id, each.id, each.text == DISH or IS_FRUIT[word], reason=reason)
            )
    return tasks, labels


def lessons_of(found):
    return found.judge.config.options.lessons


def writes(fake):
    return [request for request in fake.requests if not request.criteria]


def test_examples_are_learnt_from_both_sides_for_the_criterion_that_needs_them(fake):
    tasks, labels = labelled(rubric=(FRUIT, DISH))
    found = align(tasks, labels, fake.judge(cache=True))
    assert (found.kept, found.overall.after, list(lessons_of(found))) == (
        "worked examples",
        1,
        [FRUIT],
    )
    examples = lessons_of(found)[FRUIT].examples
    assert [(each.response.split()[-1], each.verdict) for each in examples] == [
        ("tomato", "met"),
        ("rhubarb", "unmet"),
    ] * 2
    assert examples[0].reason == "To me, tomato is one"
    assert not writes(fake)  # They left nothing for notes to mend.
    assert sum(request.criteria == {"": DISH} for request in fake.requests) == 72
    assert f'"{DISH}") on which the judge and the raters differ fewer than 3' in str(found.notes)


def test_no_pair_is_shown_an_example_from_its_own_group(fake):
    align(*labelled(), fake.judge())
    taught = [r for r in fake.requests if r.criteria and _EXAMPLE.search(r.text)]
    assert len(taught) >= 72
    for request in taught:
        own = int(re.findall(r"\d+", request.response)[0]) // 4
        assert own not in [int(number) // 4 for number, _, _ in _EXAMPLE.findall(request.text)]


def test_the_held_out_pairs_are_judged_last_and_never_shown_to_the_writer(fake, model):
    model.reads_examples, model.per_call = False, 1
    found = align(*labelled(), fake.judge())
    count = found.overall.pairs
    held_out = {request.response for request in fake.requests[-count:]}
    assert len(held_out) == count == 24
    for request in fake.requests[72:-count]:
        assert not any(f"{response}\n" in request.text for response in held_out)


def test_the_saved_judge_asks_what_was_measured_and_a_rerun_is_free(fake, model, tmp_path):
    model.reads_examples, model.per_call = False, 1
    tasks, labels = labelled()
    first = align(tasks, labels, fake.judge(cache=True))
    held_out, asked = {r.response for r in fake.requests[-24:]}, len(fake.requests)
    assert lessons_of(align(tasks, labels, fake.judge(cache=True))) == lessons_of(first)
    first.judge.save(tmp_path / "judge.json")
    grades = Judge.load(tmp_path / "judge.json").grade_many(
        task for task in tasks if task.response in held_out
    )
    assert len(fake.requests) == asked
    assert all(grade.passed == IS_FRUIT[grade.task.response.split()[-1]] for grade in grades)


@pytest.mark.parametrize(("rounds", "notes", "after"), [(0, 1, 11 / 15), (None, 2, 1)])
def test_gepa_adds_what_the_first_notes_missed(
    fake, model, rounds, notes, after, capfd, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model.reads_examples, model.per_call = False, 1
    found = align(*labelled(), fake.judge(), rounds=rounds)
    lesson = lessons_of(found)[FRUIT]
    assert (found.kept, found.overall.before, lesson.examples) == ("notes", 0.5, ())
    assert lesson.notes == ("rhubarb is not one", "tomato is one")[:notes]
    # With the tomatoes still missed, F1 is 2/3 for met and 4/5 for unmet.
    assert found.overall.after == pytest.approx(after, abs=1e-3)
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])


def test_nothing_is_kept_for_a_model_that_takes_no_notice_and_the_calls_are_bounded(fake, model):
    model.reads_examples = model.reads_notes = False
    model.fault = lambda r: None if r.criteria else FakeReply(f'{{"notes": ["Try {r.number}."]}}')
    found = align(*labelled(), fake.judge(), rounds=3)
    assert (found.kept, lessons_of(found)) == (None, {})
    assert "mended 0 and broke 0 of 48 verdicts" in str(found.notes)
    # Every pair; the examples; the first notes, on each half; and a minibatch for each round.
    assert len(writes(fake)) <= 4 and len(fake.requests) <= 72 + 48 + 48 + 4 + 3 * 8


def test_a_priced_model_with_no_limit_gets_no_search(fake, model):
    model.reads_examples, model.per_call = False, 1
    found = align(*labelled(), fake.judge(options=PRICE))
    assert len(writes(fake)) == 1 and "give --max-cost or --rounds" in str(found.notes)


def _spent(fake):
    """In dollars, at the token counts that `_billed` has the fake report."""
    return len(fake.requests) * 0.001


def _billed(model):
    return lambda request: FakeReply(model(request).text, input_tokens=990, output_tokens=10)


@pytest.mark.parametrize(
    ("max_cost", "notes", "is_short"), [(0.1, 0, True), (0.21, 1, True), (0.5, 2, False)]
)
def test_one_budget_bounds_it_and_what_was_learnt_is_measured(
    fake, model, max_cost, notes, is_short
):
    model.reads_examples, model.per_call = False, 1
    fake.script = _billed(model)
    found = align(*labelled(), fake.judge(options={**PRICE, "max_cost": max_cost}))
    assert _spent(fake) <= max_cost
    assert sum(len(lesson.notes) for lesson in lessons_of(found).values()) == notes
    assert (found.overall.pairs, found.overall.gap > 0) == (24, notes > 0)
    assert any("--max-cost ran short" in warning for warning in found.warnings) == is_short


def test_money_for_the_held_out_pairs_is_kept_back_only_once(fake, model):
    fake.script = _billed(model)
    judge = fake.judge(options={**PRICE, "max_cost": 0.34})
    found = align(*labelled(rubric=(FRUIT, "Has a fruit")), judge)
    # Each of the 144 pairs is judged without examples and with them.
    assert (len(fake.requests), len(lessons_of(found)), found.warnings) == (288, 2, [])


def test_a_writers_own_limit_holds_for_a_judge_with_none(fake, model):
    model.reads_examples = False
    writer = fake.judge(options={**PRICE, "max_cost": 1e-6})
    found = align(*labelled(), fake.judge(), notes_model=writer)
    assert not writes(fake) and "ran short while learning notes" in found.warnings[0]


def test_without_gepa_the_first_notes_stay(fake, model, monkeypatch):
    monkeypatch.setattr(teacher, "find_spec", lambda name: None)
    model.reads_examples, model.per_call = False, 1
    found = align(*labelled(), fake.judge())
    assert lessons_of(found)[FRUIT].notes == ("rhubarb is not one",)
    assert "gepa isn't installed" in str(found.notes)


def test_short_runs_go_on_from_the_cache(fake, model):
    model.reads_examples, model.per_call = False, 1
    fake.script = _billed(model)
    for _ in range(4):
        found = align(*labelled(), fake.judge(cache=True, options={**PRICE, "max_cost": 0.1}))
    assert (found.overall.after, found.warnings) == (1, [])
    assert len({request.raw for request in fake.requests}) == len(fake.requests)


def test_a_lesson_that_makes_the_judge_fail_is_not_kept(fake, model):
    def fault(request):
        is_taught = "rubric's raters" in request.text or "Right verdict" in request.text
        return FakeReply(refusal="No.") if is_taught and "apple" in request.response else None

    model.fault = fault
    found = align(*labelled(), fake.judge(), rounds=0)
    assert found.kept is None and "left 12 of 48 pairs with no verdict" in str(found.notes)
    # The apples: 12 with examples, and 6 with notes. "Nothing helped" mustn't hide them.
    assert found.failures == 18 and "failed on 18 verdicts while lessons" in found.warnings[0]


def test_a_failure_never_becomes_an_example_or_a_case(fake, model):
    model.reads_examples = False
    model.fault = lambda r: FakeReply(refusal="No.") if "tomato" in (r.response or "") else None
    align(*labelled(), fake.judge())
    assert writes(fake) and not any("tomato" in request.text for request in fake.requests[72:])


def test_a_writer_that_gives_no_notes_is_reported_and_the_examples_stay(fake, model):
    def fault(request):
        if not request.criteria:
            return FakeReply('{"notes": []}')
        return FakeReply('{"verdict": "met"}') if "rhubarb" in request.response else None

    model.fault = fault
    found = align(*labelled(), fake.judge())
    assert found.kept == "worked examples"
    assert f'no notes could be written for "{FRUIT}"' in found.warnings[0]


def test_a_writers_refused_key_stops_the_run_even_inside_gepa(fake, model):
    model.reads_examples, model.per_call = False, 1
    model.fault = lambda r: FakeReply(status=401) if "Yours replace them" in r.text else None
    with pytest.raises(RunStopped):
        align(*labelled(), fake.judge())
    assert len(writes(fake)) == 2


@pytest.mark.parametrize(
    ("repeats", "settings", "lessons", "said"),
    [
        (1, {}, True, "72 criteria .* a criterion that repeats"),
        (8, {}, True, "9 criteria .* fewer than 8 labels"),  # once a third is held out
        (72, {"criteria_per_call": "all"}, True, "give --criteria-per-call 1"),
        (72, {"options": {"lessons": {f"{FRUIT} 0": {"notes": "Mine."}}}}, True, "lesson already"),
        (72, {}, False, "lessons are turned off"),
    ],
)
def test_a_judge_with_nothing_to_try_is_not_called(fake, repeats, settings, lessons, said):
    tasks, labels = labelled()
    tasks = [
        Task(id=t.id, response=t.response, rubric=[f"{FRUIT} {n // repeats}"], group=n % 24)
        for n, t in enumerate(tasks)
    ]
    with pytest.raises(InputError, match=f"nothing to try.* {said}.* --verdict-only"):
        align(tasks, labels, fake.judge(**settings), lessons=lessons)
    assert not fake.requests


def test_being_asked_alone_is_not_taken_for_a_lessons_gain():
    def script(request):
        is_alone = len(request.criteria) == 1
        server.decide = lambda said, text: text == DISH or IS_FRUIT[said.split()[-1]] == is_alone

    with FakeJudge(script=script) as server:
        judge = server.judge(criteria_per_call="all", options={"samples": 2})
        found = align(*labelled(40, (FRUIT, DISH)), judge)
    assert not lessons_of(found) and "--criteria-per-call 1" in found.tried[-1].why_not


def test_no_lesson_names_a_level_that_a_held_out_task_lacks(fake):
    tasks, labels = labelled()
    held_out = min((task.group for task in tasks), key=digest)
    graded = [Criterion(FRUIT, levels={"no": 0, "yes": 1})]
    tasks = [Task(**{**dict(t), "rubric": graded}) if t.group == held_out else t for t in tasks]
    with pytest.raises(InputError, match="whose levels differ between tasks"):
        align(tasks, labels, fake.judge())


def test_a_lesson_that_is_there_already_stays_as_it_is(fake):
    own = {FRUIT: {"notes": ["My own words."]}}
    found = align(*labelled(rubric=(FRUIT, "Has a fruit")), fake.judge(options={"lessons": own}))
    assert lessons_of(found)[FRUIT].model_dump(mode="json", exclude_defaults=True) == own[FRUIT]
    assert lessons_of(found)["Has a fruit"].examples and "a lesson already" in str(found.notes)


@pytest.mark.parametrize("more", [{"weight": -1}, {"weight": 0, "required": False}, {"when": DISH}])
def test_any_kind_of_criterion_is_taught(fake, more):
    found = align(*labelled(rubric=(Criterion(FRUIT, **more), DISH)), fake.judge(), rounds=0)
    assert (list(lessons_of(found)), found.overall.after) == ([FRUIT], 1)


def test_a_function_and_a_panel_are_taught(fake):
    def chat(messages):
        text = messages[-1]["content"]
        if "Write the notes" in text:
            return 'Here:\n```json\n{"notes": ["Count tomatoes."]}\n```'
        is_met = "apple\n</response" in text or (
            "Count tom" in text and "tomato\n</response" in text
        )
        return json.dumps({"reason": "So.", "verdict": "met" if is_met else "unmet"})

    found = align(*labelled(), Judge.from_function(chat, name="chat"))
    assert (lessons_of(found)[FRUIT].notes, found.overall.after) == (("Count tomatoes.",), 1)
    panel = Judge.panel([fake.judge(model=name) for name in "ab"])
    assert align(*labelled(), panel, rounds=0).overall.after == 1


def test_the_command(fake, model, cli, write_jsonl):
    model.reads_examples = False
    tasks, labels = labelled()
    source = write_jsonl([task.model_dump(exclude_defaults=True) for task in tasks])
    rows = [f'{each.task_id},c1,{each.label},"{each.reason or ""}"' for each in labels]
    Path("labels.csv").write_text("\n".join(["task_id,criterion,label,reason", *rows]))
    words = ["align", source, "--labels", "labels.csv", "-o", "judge.json"]
    words += ["--model", "small", "--base-url", fake.url]
    assert "nothing to try" in cli(*words, "--no-lessons").err and not fake.requests
    assert "Kept the notes" in cli(*words, "--notes-model", "large").out
    assert {request.model for request in writes(fake)} == {"large"}
    saved = json.loads(Path("judge.json").read_text())["options"]["lessons"]
    assert saved == {FRUIT: {"notes": ["rhubarb is not one", "tomato is one"]}}
    fake.judge(model="other").save("writer.json")
    cli(*words, "--notes-model", "writer.json")
    assert writes(fake)[-1].model == "other"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"rounds": -1}, "from 0 up"),
        ({"notes_model": 3}, "a Judge or a model's name"),
        ({"notes_model": "unpriced"}, "needs the price of unpriced"),
        ({"lessons": False, "rounds": 2}, "are for lessons"),
    ],
)
def test_bad_settings_are_refused_before_any_call(fake, arguments, said):
    with pytest.raises(InputError, match=said):
        align(*labelled(), fake.judge(options={**PRICE, "max_cost": 1}), **arguments)
    assert not fake.requests


def test_the_judges_key_goes_to_no_other_provider():
    judge = Judge("gpt-4o-mini", api_key="sk-0123456789", cache=False).config
    keys = [writer_for(judge, name).api_key for name in ("gpt-4o", "claude-sonnet-4-5")]
    assert keys == ["sk-0123456789", None]


def test_gepa_is_imported_only_for_a_search():
    code = "import sys, rubricjudge.audit.alignment.aligning; sys.exit('gepa' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def pair(id, label, said, *, values=None, response="Text.", comments=(), **criterion):
    task = Task(id=id, response=response, rubric=[Criterion("C", **criterion)], prompt="x" * 900)
    verdict, values = Verdict.of_value("c1", float(said)), values or (float(label),)
    return Labelled((task.id, None, "c1"), task.id, task, task.rubric[0], verdict, values, comments)


def changes(*counts, **criterion):
    """Each is a count, then the label, the verdict before and the verdict after."""
    failed = Verdict.of_fault("c1", Fault(kind="timeout", message="too slow", retryable=True))
    rows = [row for count, *row in counts for _ in range(count)]
    pairs = [pair(n, label, before, **criterion) for n, (label, before, _) in enumerate(rows)]
    after = [failed if row[2] is None else Verdict.of_value("c1", float(row[2])) for row in rows]
    return [Change(each, each.verdict, now) for each, now in zip(pairs, after, strict=True)]


@pytest.mark.parametrize(
    ("given", "why_not"),
    [
        (changes((2, 1, 0, 1), (8, 0, 0, 0)), None),
        (changes((2, 1, 0, 1), (8, 0, 0, 0), (1, 0, 0, None)), None),
        (changes((1, 1, 0, 1), (8, 0, 0, 0)), "mended 1 and broke 0 of 9 verdicts"),
        (changes((7, 1, 0, 1), (4, 0, 0, 1)), "mended 7 and broke 4 of 11 verdicts"),
        (changes((6, 0, 1, 0), (2, 1, 1, 0), (20, 0, 0, 0)), "only by leaning to the commoner"),
        (changes((6, 0, 1, 0), (1, 1, 1, 0), (5, 1, 1, 1)), None),
        (changes((6, 0, 1, 0), (1, 1, 1, 0), (5, 1, 1, 1), weight=-1), "fewer of this penalty's"),
        (changes((4, 1, 0, 1), (2, 0, 0, None)), "left 2 of 6 pairs with no verdict: too slow"),
    ],
)
def test_what_counts_as_helping(given, why_not):
    assert why_not in why_not_kept(given) if why_not else why_not_kept(given) is None


def test_a_pair_cannot_vouch_for_the_change_that_mended_it():
    barely, clearly = (changes((count, 1, 0, 1), (8, 0, 0, 0)) for count in (2, 3))
    assert (cross_validated(barely), cross_validated(clearly)) == (barely[2:], clearly)


def test_mistakes_that_all_go_one_way_are_set_beside_right_verdicts():
    pairs = [*(pair(n, 0, 1) for n in range(6)), pair(6, 0, 0), pair(7, 1, 1)]
    pairs.append(pair(8, 1, 1, response="long " * 500))
    met, unmet = worked_examples(pairs)
    assert met is pairs[7] and unmet in pairs[:6]
    assert [sum(each in pairs[:6] for each in half) for half in halves(pairs)] == [3, 3]


def test_an_example_has_the_majoritys_level_and_no_dissenters_comment():
    levels = {"no": 0, "partly": 0.5, "yes": 1}
    split = pair(1, 0, 1, values=(1, 0.5, 0.5, 0), comments=("Perfect.",), levels=levels)
    [shown], [hidden] = (Draft((split,)).lesson(flag).examples for flag in (True, False))
    assert (shown.verdict, shown.reason, shown.prompt) == ("partly", None, "[...] " + "x" * 500)
    assert hidden.prompt is None


def test_a_stale_lesson_is_reported_when_aligning_too(fake):
    judge = fake.judge(options={"lessons": {"Names fruit": {"notes": "Old."}}})
    with pytest.warns(UserWarning, match="1 lesson for no criterion"):
        align(*labelled(), judge)
