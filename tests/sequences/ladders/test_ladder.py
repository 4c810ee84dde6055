import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rubricjudge import Criterion, Judge
from rubricjudge.formats.grades import load_grades
from rubricjudge.model.errors import InputError
from rubricjudge.sequences import run_ladders
from rubricjudge.testing import FakeReply
from tests import ROOT

EXAMPLE = ROOT / "examples/ladder"
FIGURES = ("level_completion", "ladder_completion", "first_try_completion", "feedback_gain")


@pytest.fixture(autouse=True)
def _own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def ladder(id="a", height=4, **metadata):
    """Level n asks for the file n.txt, and from level 3 checks that level 1's still stands."""
    levels = [
        {
            "prompt": str(n),
            "rubric": [{"text": f"SECRET has work{n}!", "tags": "new"}]
            + ([{"text": "SECRET keeps work1!", "tags": "old"}] if n >= 3 else []),
        }
        for n in range(1, height + 1)
    ]
    return {"id": id, "metadata": metadata, "levels": levels}


def able(turn):
    (turn.folder / f"{turn.prompt}.txt").write_text(f"work{turn.prompt}!")
    return "Done."


def learner(turn):
    """Can't do level 2 or above until it has had feedback once."""
    taught = turn.feedback or any("Feedback" in message["content"] for message in turn.history)
    return able(turn) if taught or turn.prompt == "1" else "No idea."


def forgetter(turn):
    """Needs feedback again at level 3, and is lost at level 4."""
    knows = turn.prompt in "12" or (turn.prompt == "3" and turn.feedback)
    return able(turn) if knows else "No idea."


def breaker(turn):
    if turn.prompt == "3":
        (turn.folder / "1.txt").unlink(missing_ok=True)
    return able(turn)


def watched(agent, turns):
    return lambda turn: (turns.append(turn), agent(turn))[1]


def bounds(summary):
    return [getattr(summary, name).bounds for name in FIGURES]


def values(summary):
    return [getattr(summary, name).value for name in FIGURES]


@pytest.mark.parametrize(
    ("agent", "settings", "expected", "attempts"),
    [
        # All 4 levels; without its revision at level 2, only level 1.
        (learner, {}, [1, 1, 1 / 4, 3 / 4], [1, 2, 1, 1]),
        (learner, {"revisions": 0}, [1 / 4, 0, 1 / 4, 0], [1, 1, 0, 0]),
        # With the folder emptied, level 1's work is gone at level 3.
        (learner, {"fresh": True}, [2 / 4, 0, 1 / 4, 1 / 4], [1, 2, 2, 0]),
        # Levels 1 and 2 unaided, 3 on revision, 4 never.
        (forgetter, {"revisions": 2}, [3 / 4, 0, 2 / 4, 1 / 4], [1, 1, 2, 3]),
        # Level 3 fails twice on the earlier work, and locks level 4.
        (breaker, {}, [2 / 4, 0, 2 / 4, 0], [1, 1, 2, 0]),
    ],
)
def test_scripted_agents_give_the_worked_figures(fake, agent, settings, expected, attempts):
    summary = run_ladders(ladder(), agent, fake.judge(), **settings)
    assert values(summary) == expected
    assert [len(level.attempts) for level in summary.climbs[0].levels] == attempts
    assert len(load_grades(Path(summary.output, "grades.jsonl"))) == sum(attempts)
    assert json.loads(Path(summary.output, "summary.json").read_text())["levels"] == 4


def test_runs_that_share_a_judge_share_its_limits(fake):
    fake.latency, judge = 0.05, fake.judge(concurrency=1)

    def climb(id):
        return run_ladders(ladder(id, height=1), lambda turn: id, judge, revisions=0, output=id)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(climb, "abcd"))
    assert (len(fake.requests), fake.peak_in_flight) == (4, 1)


def test_levels_are_pooled_and_grouped(fake):
    # The breaker passes 2 of 4, 2 of 2 and 2 of 4: 6 of 10 levels, and 1 of 3 ladders.
    ladders = [ladder("a", kind="x"), ladder("b", 2, kind="x"), ladder("c")]
    summary = run_ladders(ladders, breaker, fake.judge(), by="kind", parallel=3)
    assert values(summary) == pytest.approx([0.6, 1 / 3, 0.6, 0])
    rates = [(r.ladders, r.reached, r.pass_rate.value) for r in summary.by_level]
    assert rates == [(3, 3, 1), (3, 3, 1), (2, 2, 0), (2, 0, 0)]
    groups = {name: group.level_completion.value for name, group in summary.groups.items()}
    assert groups == pytest.approx({"x": 4 / 6, "(none)": 2 / 4})


def test_fresh_forgets_between_levels_but_not_between_attempts(fake):
    turns = []
    run_ladders(ladder(), watched(learner, turns), fake.judge(), fresh=True)
    assert [len(turn.history) for turn in turns] == [0, 0, 2, 0, 2]


def second_feedback(judge, rubric, **settings):
    given = {"levels": [{"prompt": "Add up 7 rows", "rubric": rubric}]}
    summary = run_ladders(given, lambda turn: "It is 5", judge, **settings)
    return summary.climbs[0].levels[0].attempts[1].feedback


@pytest.mark.parametrize(
    ("diagnosis", "is_shown"),
    [
        ("5 is not the sum of the 7 rows.", True),
        ("It should be 1200.50.", False),
        ("You left out Net Total.", False),
        ("The total is wrong; look again at which rows count.", False),  # the prompt's example
    ],
)
def test_a_diagnosis_that_gives_the_answer_away_is_withheld(fake, diagnosis, is_shown):
    fake.script = lambda request: None if request.criteria else FakeReply(diagnosis)
    told = second_feedback(fake.judge(), [{"text": 'Gives "net total" 1,200.5', "tags": "sum"}])
    counted = "Your attempt did not pass. Checks failed: 1 of 1 (about: sum)."
    assert told == (f"{counted}\n{diagnosis}" if is_shown else counted)


def test_the_other_kinds_of_feedback(fake):
    rubric = ["Says 12", "Says 5"]
    assert second_feedback(fake.judge(), rubric, feedback="pass-fail") == (
        "Your attempt did not pass."
    )
    in_full = second_feedback(fake.judge(), rubric, feedback="criteria")
    assert "Not met: Says 12" in in_full
    assert "Says 5" not in in_full
    assert all(request.criteria for request in fake.requests)


def test_the_embedded_judge_only_counts():
    rubric = [Criterion("Says 12", check=lambda answer: "12" in answer)]
    assert second_feedback(Judge("local"), rubric).endswith("Checks failed: 1 of 1.")


def test_a_diagnosis_is_cached(fake, tmp_path):
    for output in ("one", "two"):
        second_feedback(fake.judge(cache=tmp_path / "cache"), ["Says 12"], output=output)
    assert len(fake.requests) == 2  # one verdict, as the answer repeats, and one diagnosis


def test_the_agent_is_shown_no_rubric(fake):
    seen = []

    def agent(turn):
        seen.append(repr(turn) + "".join(path.read_text() for path in turn.folder.iterdir()))
        return learner(turn)

    run_ladders(ladder(), agent, fake.judge())
    assert len(seen) == 5
    assert "SECRET" not in "".join(seen)


@pytest.mark.parametrize(
    ("is_down", "expected"),
    [
        # Open at the first try of level 2: level 1 is sure, the other 3 could go any way.
        (lambda text: "work2" in text, [(0.25, 1), (0, 1), (0.25, 1), (0, 0.75)]),
        # Open after that try failed, at the diagnosis or the revision.
        (lambda text: "<finding" in text, [(0.25, 1), (0, 1), (0.25, 0.25), (0, 0.75)]),
        # Open at level 4, with 2 levels gained so far.
        (lambda text: "has work4" in text, [(0.75, 1), (0, 1), (0.25, 0.25), (0.5, 0.75)]),
    ],
)
def test_a_judges_failure_gives_bounds_and_a_rerun_repeats_nothing(fake, is_down, expected):
    turns, judge = [], fake.judge(options={"retries": 0})
    fake.script = lambda request: FakeReply(status=500) if is_down(request.text) else None
    assert bounds(run_ladders(ladder(), watched(learner, turns), judge)) == expected
    fake.script = None
    assert values(run_ladders(ladder(), watched(learner, turns), judge)) == [1, 1, 0.25, 0.75]
    assert len(turns) == 5
    asked = len(fake.requests)
    run_ladders(ladder(), watched(learner, turns), judge)
    assert (len(turns), len(fake.requests)) == (5, asked)


def test_another_judge_needs_no_agent_and_keeps_the_earlier_results(fake):
    run_ladders(ladder(), learner, fake.judge(), revisions=2, output="run")
    fake.decide = lambda response, criterion: True
    assert values(run_ladders(ladder(), None, fake.judge(model="kind"), output="run"))[2] == 1
    assert json.loads(Path("run/earlier-1/summary.json").read_text())["judge"]["model"] == "fake"
    fake.decide = lambda response, criterion: False
    harsh = run_ladders(ladder(), None, fake.judge(model="harsh"), output="run")
    assert harsh.climbs[0].fault.kind == "no_agent"
    assert harsh.level_completion.bounds == (0, 1)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"ladders": ladder(height=3)}, "ladders"),
        ({"agent": breaker}, "agent"),
        ({"fresh": True}, "fresh"),
    ],
)
def test_a_change_never_reuses_or_destroys_a_run(fake, change, named):
    given = {"ladders": ladder(), "agent": able, "judge": fake.judge()}
    first = run_ladders(**given).output
    log = Path(first, "log.jsonl").read_bytes()
    with pytest.raises(InputError, match=f"differs in its {named}"):
        run_ladders(**given | change, output=first)
    assert run_ladders(**given | change).output != first
    assert Path(first, "log.jsonl").read_bytes() == log


def test_a_levels_files_replace_a_link_and_dont_follow_it(fake, tmp_path):
    (tmp_path / "mine").mkdir()
    given = ladder(height=2)
    given["levels"][1]["files"] = {"data/in.txt": "work2!"}

    def agent(turn):
        if turn.prompt == "1":
            (turn.folder / "data").symlink_to(tmp_path / "mine")
        return "work1!"

    assert run_ladders(given, agent, fake.judge()).ladder_completion.value == 1
    assert not list((tmp_path / "mine").iterdir())


def command(script):
    return shlex.join([sys.executable, str(script)])


@pytest.mark.parametrize(
    ("level", "cause"),
    [
        ("{promt: a, rubric: [b]}", "did you mean 'prompt'"),
        ("{prompt: a}", "no rubric"),
        ("{prompt: a, rubric: [{text: b, required: false}]}", "no criterion is required"),
        ("{prompt: a, rubric: [b], files: [../x]}", "below the folder"),
        ("{prompt: a, rubric: [b], files: {/x: y}}", "below the folder"),
        ("{prompt: a, rubric: [b], files: [gone.txt]}", "no file 'gone.txt'"),
        ("{prompt: a, rubric: [b], files: [bad.yaml]}", "holds rubrics"),
        ("{prompt: a, rubric: [b], files: {a: x, a/b: y}}", "two ways"),
        ("{prompt: a, rubric: [b], files: {a.db: {sql: oops}}}", "syntax error"),
    ],
)
def test_bad_input_is_found_before_any_work(cli, fake, level, cause):
    Path("bad.yaml").write_text(f"levels:\n- {{prompt: a, rubric: [b]}}\n- {level}\n")
    flags = ("--agent-model", "m", "--agent-base-url", fake.url, "--base-url", fake.url)
    ran = cli("ladder", EXAMPLE / "boathouse.yaml", "bad.yaml", *flags, "--model", "m")
    assert (ran.code, fake.requests, Path("outputs").exists()) == (2, [], False)
    assert "bad.yaml, line 1: level 2: " in ran.err
    assert cause in ran.err


def test_the_example_from_the_command_line(cli, fake):
    fake.decide = lambda response, criterion: criterion.split()[-1] in unfenced(response)
    judge = ("--model", "m", "--base-url", fake.url)
    run = ("ladder", EXAMPLE / "boathouse.yaml", "--agent-command", command(EXAMPLE / "agent.py"))
    # It needs one revision, at level 3: 5 of 5 levels, and 2 of 5 without it.
    ran = cli(*run, *judge, "--json", "--by", "domain")
    assert (ran.code, [ran.json[name]["value"] for name in FIGURES]) == (0, [1, 1, 0.4, 0.6])
    again = cli(*run, *judge)
    assert "boathouse: passed 5 of 5 levels in 6 attempts" in again.out
    assert "0 calls" in again.err
    assert cli(*run, *judge, "--revisions", 0, "--fail-under", 0.5).code == 1
    fake.script = lambda request: FakeReply(status=401)
    stopped = cli(*run, *judge, "--no-cache", "-o", "refused")
    assert (stopped.code, "1 ladder left open" in stopped.err) == (3, True)


def unfenced(response):
    """Without the fences' random digits and the rates, which hold numbers too."""
    return "\n".join(x for x in response.splitlines() if x[:1] != "<" and "a day" not in x)


def test_a_database_that_differs_at_each_load_still_resumes(fake):
    given, turns = ladder(height=1), []
    given["levels"][0]["files"] = {"a.db": {"sql": "CREATE TABLE t AS SELECT random() AS n;"}}
    first, second = (run_ladders(given, watched(able, turns), fake.judge()) for _ in range(2))
    assert (second.output, len(turns)) == (first.output, 1)


def test_a_level_to_which_nothing_applies_is_climbed_and_not_counted(fake):
    steps = ladder(height=3)
    steps["levels"][1]["rubric"] = [{"text": "States the amount", "when": "Gives a refund"}]
    summary = run_ladders(steps, able, fake.judge(), output="out")
    statuses = [level.status for level in summary.climbs[0].levels]
    assert statuses == ["passed", "not_applicable", "passed"]
    assert (summary.level_completion.value, summary.not_applicable) == (1, 1)
