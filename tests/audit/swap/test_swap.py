import os
import random
import re
from pathlib import Path

import pytest
from scipy import stats

from rubricjudge import Criterion, InputError, Judge, compare, rank, save_grades, summarize
from rubricjudge.audit import Label, SwapAudit, audit, load_set
from rubricjudge.model.grade import Scoring
from rubricjudge.testing import FakeReply
from tests.audit.swap.judges import blind, graded, strict, tasks
from tests.browser import chromium, watched_page

NEVER_SAID = re.compile(r"people|person|human|rater|trust(?!ed-types)", re.I)  # not the page's CSP


@pytest.fixture
def files(cli):
    given = tasks(60)
    save_grades(graded("strict", given, strict, cost=0.03), "a.jsonl")
    save_grades(graded("blind", given, blind, cost=0.003), "b.jsonl")
    save_grades(graded("shaky", given, lambda n, id: [strict(n, id), 1, 0]), "c.jsonl")


def answered_by(quality, count=40):
    """Tasks, and whether each is answered well. `quality` is each model's share of good answers."""
    given = [
        task.model_copy(update={"sample": sample})
        for sample, model in enumerate(quality)
        for task in tasks(count, ["Is right"], metadata={"model": model})
    ]
    return given, [n < share * count for share in quality.values() for n in range(count)]


def test_agreement_leniency_headline_and_cost(files, cli):
    found = cli("audit", "a.jsonl", "b.jsonl", "--json").json
    assert SwapAudit(**found) == audit(["a.jsonl", "b.jsonl"])
    [swap] = found["swaps"]
    # Of 180 pairs, strict says met on 85, and blind on 70 of those.
    chance = (85 * 70 + 95 * 110) / 180**2
    assert swap["agreement"] == pytest.approx(165 / 180)
    assert swap["kappa"] == pytest.approx((165 / 180 - chance) / (1 - chance))
    # It says met less often, but of a penalty, and so is the kinder judge.
    assert (swap["leniency"], swap["kinder"], swap["harsher"]) == (pytest.approx(15 / 180), 15, 0)
    assert [(x["name"], x["leniency"]) for x in swap["places"] if x["clear"]] == [("Leaks", 0.25)]
    passes = swap["shifts"][0]
    assert [passes[side]["value"] for side in ("before", "after")] == pytest.approx([1 / 6, 1 / 3])
    assert passes["change"] == cli("compare", "a.jsonl", "b.jsonl", "--json").json["pass_rate"]
    assert [judge["cost"] for judge in found["judges"]] == pytest.approx([1.8, 0.18])
    for part in (
        "is more lenient overall",
        "from 16.7% to 33.3%",
        "the same 60 tasks is $0.1800, against $1.80",
    ):
        assert part in found["conclusion"]
    assert found["conclusion"].endswith("rubricjudge label a.jsonl b.jsonl")
    assert len(swap["disagreements"]) == 15


@pytest.mark.parametrize("judges", ["ab", "abc", "aa", "c"])
def test_no_form_speaks_of_people(judges, files, cli):
    paths = [f"{name}.jsonl" for name in judges]
    printed, saved = cli("audit", *paths, "--html", "page.html"), cli("audit", *paths, "--json")
    Path("saved.json").write_text(saved.out)
    assert (printed.code, cli("report", "saved.json", "-o", "again.html").code) == (0, 0)
    page, found = Path("page.html").read_text("utf-8"), audit(paths)
    assert Path("again.html").read_text("utf-8") == page
    for form in (printed.out + printed.err, saved.out, page, str(found), found._repr_html_()):
        assert "correctness" in form
        assert not NEVER_SAID.findall(form)


@pytest.mark.parametrize(
    "rule",
    [
        Scoring(),
        Scoring(mean_of="criteria", headline="score"),
        Scoring(mean_of="groups", by="topic"),
        Scoring(passing="pass@1"),
    ],
)
def test_the_headline_follows_the_scoring_rule(rule):
    given = [
        task.model_copy(
            update={"rubric": task.rubric[: 2 + (n % 3 > 0)], "metadata": {"topic": n < 9}}
        )
        for n, task in enumerate(tasks(40))
    ]
    a, b = (graded(each.__name__, given, each, scoring=rule) for each in (strict, blind))
    [swap] = audit([a, b]).swaps
    assert swap.shifts[0].metric == rule.headline
    for shift in swap.shifts:
        before, after = (getattr(summarize(side), shift.metric) for side in (a, b))
        assert (shift.before, shift.after) == (before, after)
        assert shift.change.value == pytest.approx(after.value - before.value)


def test_a_moving_score_is_told_where_every_task_fails():
    given = tasks(40)
    a, b = (graded(str(v), given, lambda _, id, v=v: id == "brief" and v) for v in (0, 1))
    assert "The score would rise from 0.000 to 0.500" in audit([a, b]).conclusion


def test_equally_noisy_judges_raise_few_alarms():
    given, alarms = tasks(40, [f"Says {n}" for n in range(8)]), 0
    for seed in range(40):
        draw = random.Random(seed).random
        [swap] = audit([graded(name, given, lambda *_, d=draw: d() < 0.7) for name in "ab"]).swaps
        alarms += any(place.clear for place in swap.places)
    assert alarms <= 4


def test_few_groups_cant_tell():
    given = [task.model_copy(update={"group": str(n % 3)}) for n, task in enumerate(tasks(90))]
    found = audit([graded("a", given, strict), graded("b", given, blind)])
    assert "Can't tell what a swap would change from only 3" in found.conclusion
    assert "lenient" not in found.conclusion


def test_a_judge_that_favours_one_model_reverses_the_ranking():
    given, good = answered_by({"top": 0.7, "mid": 0.4, "own": 0.1})
    a = graded("fair", given, lambda n, _: good[n])
    b = graded("vain", given, lambda n, _: good[n] or given[n].metadata["model"] == "own")
    found = audit([a, b])
    [swap] = found.swaps
    assert [(x.name, x.rank_before, x.rank_after) for x in swap.ranking.standings] == [
        ("top", 1, 2),
        ("mid", 2, 3),
        ("own", 3, 1),
    ]
    assert {x.name: x.after for x in swap.ranking.standings} == {
        run.name: run.figure for run in rank(b, by="model").runs
    }
    assert swap.ranking.tau == pytest.approx(-1 / 3)
    assert "2 reversals, 2 beyond chance: own passes top and own passes mid" in found.conclusion
    assert {x.name: x.leniency for x in swap.places if x.kind == "by"} == pytest.approx(
        {"top": 0, "mid": 0, "own": 0.9}
    )


def test_a_narrow_reversal_may_be_chance():
    given, good = answered_by({"x": 0.5, "y": 0.475})
    a = graded("a", given, lambda n, _: good[n])
    b = graded("b", given, lambda n, _: good[n] and n > 1)
    assert "1 reversal, none beyond chance" in audit([a, b]).conclusion


def test_a_field_that_names_no_runs_is_broken_down_but_not_ranked():
    given = [
        task.model_copy(update={"metadata": {"topic": str(n % 2)}, "prompt": f"Question {n}"})
        for n, task in enumerate(tasks(40))
    ]
    found = audit([graded("a", given, strict), graded("b", given, blind)], by="topic")
    [swap] = found.swaps
    assert {x.name: x.clear for x in swap.places if x.kind == "by"} == {"1": True, "0": False}
    assert swap.ranking is None
    assert "tasks in common" in found.notes[-1]


def test_of_three_judges_the_closest_is_detailed_unless_another_is_asked_for(files, cli):
    found = audit(["a.jsonl", "b.jsonl", "c.jsonl"])
    assert [swap.name for swap in found.swaps] == ["blind", "shaky"]
    assert found.conclusion.startswith("shaky, the closest of 2,")
    out = cli("audit", "a.jsonl", "b.jsonl", "c.jsonl", "--focus", "blind").out
    assert "After: blind" in out
    assert "After: shaky" not in out


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_judge_doesnt_come_closest_by_dropping_pairs(is_missing):
    given = tasks(60)
    patchy = graded("patchy", given, lambda n, id: strict(n, id) if n < 20 else None)
    others = [patchy[:20] if is_missing else patchy, graded("blind", given, blind)]
    found = audit([graded("strict", given, strict), *others])
    assert found.conclusion.startswith("blind, the closest of 2,")
    assert re.search(r"patchy +60 +100.0%.*\nblind +180 +91.7%", str(found))


def test_levels_short_of_the_top_arent_passed_off_as_agreement():
    given = tasks(40, [Criterion("Is kind", levels={"no": 0, "partly": 0.5, "yes": 1})])
    a = graded("a", given, lambda *_: 0)
    far, near = (graded(str(k), given, lambda n, _, k=k: (n < k) / 2) for k in (30, 4))
    assert "with the same level on 25.0% of those" in audit([a, far]).conclusion
    found = audit([a, far, near])
    assert found.conclusion.startswith("4, the closest")
    assert re.search(r"\n30 +25.0%", str(found))

    found = audit(graded("a", given, lambda n, _: [0, 0, 0.5 * (n % 2)]))
    [own] = found.judges[0].consistency
    # On half the pairs all three couples of votes match, and on the rest one does.
    assert (own.agreement, own.split, own.same_level) == pytest.approx((1, 20, 2 / 3))
    assert "with the same level on 66.7%" in found.conclusion


def test_costs_are_compared_on_the_same_tasks(fake):
    fake.decide = lambda response, criterion: False
    fake.script = lambda request: FakeReply(input_tokens=1000, output_tokens=0)
    price = {"input": 10, "output": 0}
    full, early = (
        fake.judge(model=name, options={"price": price, **options}).grade_many(tasks(10))
        for name, options in (("full", {}), ("early", {"stop_early": True}))
    )
    found = audit([full, early])  # A call costs a cent, and each task fails on its first.
    assert "the same 10 tasks is $0.1000, against $0.3000" in found.conclusion
    assert [judge.cost for judge in found.judges] == pytest.approx([0.3, 0.1])

    failing = graded("failing", tasks(10), lambda n, _: None if n < 6 else 0, cost=0.01)
    assert "the same 4 tasks is $0.0400, against $0.1200" in audit([full, failing]).conclusion
    unpriced = audit([full, fake.judge().grade_many(tasks(10))])
    assert "cost" not in unpriced.conclusion
    assert any("--price" in note for note in unpriced.notes)


def test_runs_that_overlap_in_part_are_compared_on_what_they_share():
    a, b = graded("a", tasks(60), strict), graded("b", tasks(60), blind)
    found = audit([a[:50], b[20:]])
    [swap] = found.swaps
    assert (swap.tasks, len(swap.only_before), len(swap.only_after)) == (30, 60, 30)
    assert swap.shifts[0].before == summarize(a[20:50]).pass_rate
    assert "a judged 60 pairs that b didn't" in found.warnings[0]


def test_errors_are_no_disagreement_and_leave_the_headline_open():
    given = tasks(60)
    a = graded("a", given, strict)
    b = graded("b", given, lambda n, id: None if n < 20 and id == "right" else strict(n, id))
    found = audit([a, b])
    [swap] = found.swaps
    assert (swap.agreement, swap.pairs, swap.unknown, found.judges[1].unknown) == (1, 160, 20, 20)
    change = swap.shifts[0].change
    assert change.value is None
    assert change.bounds == pytest.approx(compare(a, b).pass_rate.bounds)
    assert "leaves out 20 pairs with an unknown verdict" in found.conclusion


def test_empty_answers_dont_count_as_agreement():
    given = [*tasks(10), tasks(11)[-1].model_copy(update={"response": ""})]
    [swap] = audit([graded("a", given, strict), graded("b", given, blind)]).swaps
    assert (swap.pairs, swap.unjudged) == (30, 3)


def test_other_weights_are_warned_of():
    heavy = [Criterion("Is right", id="right", weight=5)]
    light = [Criterion("Is right", id="right")]
    found = audit([graded("a", tasks(9, heavy), strict), graded("b", tasks(9, light), strict)])
    assert "weights or scoring rules on 9 tasks" in found.warnings[0]


def test_a_table_is_scored_by_the_other_judges_rubric():
    given = tasks(60)
    table = [Label(str(n), c.id, bool(blind(n, c.id))) for n in range(60) for c in given[0].rubric]
    a = graded("a", given, strict)
    [tabled], [whole] = (audit([a, b]).swaps for b in (table, graded("b", given, blind)))
    assert (tabled.kappa, tabled.leniency, tabled.shifts) == (
        whole.kappa,
        whole.leniency,
        whole.shifts,
    )


def test_two_tables_need_no_grades(cli):
    rows = [
        f"{n},tone,{judge},{n % 3 + 1 if judge == 'a' else 3}" for n in range(30) for judge in "ab"
    ]
    Path("both.csv").write_text("\n".join(["task_id,criterion,judge,label", *rows]))
    found = cli("audit", "both.csv", "--json").json
    [swap] = found["swaps"]
    assert (swap["same_level"], swap["leniency"]) == pytest.approx((1 / 3, 0.5))
    assert found["conclusion"].endswith("rubricjudge audit both.csv --labels FILE")


def test_tables_that_say_who_answered_are_ranked(cli):
    for name, liked in (("a", "x"), ("b", "y")):
        rows = [f"{n},{k},{m},tone,{m == liked}" for n in range(30) for k, m in enumerate("xy")]
        Path(f"{name}.csv").write_text("\n".join(["task_id,sample,model,criterion,label", *rows]))
    found = cli("audit", "a.csv", "b.csv", "--json").json
    assert "1 reversal, 1 beyond chance: y passes x" in found["conclusion"]


def test_one_judge_with_samples_gives_its_self_consistency(fake):
    votes = {0: [1, 1, 1], 1: [0, 0, 0], 2: [1, 1, 0]}
    [judge] = audit(graded("a", tasks(30, ["Is right"]), lambda n, _: votes[n % 3])).judges
    [found] = judge.consistency
    # Of 90 votes, 50 are met; each of the 10 split pairs adds one coincidence of met with unmet.
    assert (found.pairs, found.split, found.agreement) == (30, 10, pytest.approx(7 / 9))
    assert found.alpha == pytest.approx(1 - 89 * 10 / (50 * 40))

    sampled = fake.judge(options={"samples": 2}).grade_many(tasks(4))
    assert [(x.pairs, x.agreement) for x in audit(sampled).judges[0].consistency] == [(12, 1)]


def test_a_panels_members_are_no_samples(fake):
    panel = Judge.panel([fake.judge(model=name) for name in "xyz"])
    with pytest.raises(InputError, match="nothing to compare"):
        audit(panel.grade_many(tasks(3)))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("a.jsonl", "--samples 3"),
        ("a.jsonl other.jsonl", "rubricjudge compare"),
        ("a.jsonl apart.jsonl", "no pair in common"),
        ("a.jsonl failed.jsonl", "no pair that both settled"),
        ("a.jsonl b.jsonl --by nothing", "choose from"),
        ("a.jsonl b.jsonl --focus nobody", "'blind'"),
        ("a.jsonl b.jsonl --fail-under 0.5", "--fail-under needs labels"),
        ("a.jsonl --fit judge.json", "--fit needs labels"),
    ],
)
def test_what_cant_be_compared_is_refused(arguments, said, files, cli):
    other = [task.model_copy(update={"response": "Another"}) for task in tasks(3)]
    save_grades(graded("b", other, blind), "other.jsonl")
    save_grades(graded("b", tasks(70), blind)[60:], "apart.jsonl")
    save_grades(graded("b", tasks(3), lambda *_: None), "failed.jsonl")
    ran = cli("audit", *arguments.split())
    assert (ran.code, ran.out) == (2, "")
    assert said in " ".join(ran.err.split())
    assert not NEVER_SAID.findall(ran.err)


def test_users_text_stays_text(cli):
    odd = "</script><img src=x onerror=alert(1)> {{7*7}} [bold]\x1b[31m"
    given = tasks(30, [Criterion(odd, id="right")])
    save_grades(graded(odd, given, lambda *_: 0), "a.jsonl")
    save_grades(graded("b", given, strict), "b.jsonl")
    ran = cli("audit", "a.jsonl", "b.jsonl", "--html", "page.html")
    assert "[bold]\\x1b" in ran.out
    assert "\x1b" not in ran.out
    with chromium() as browser, watched_page(browser) as page:
        page.goto(Path("page.html").resolve().as_uri())
        assert "<img src=x onerror=alert(1)> {{7*7}}" in page.inner_text("#conclusion")
        assert (page.locator("img").count(), page.locator(".dispute").count()) == (0, 10)


@pytest.mark.skipif(not os.environ.get("RUBRICJUDGE_DATA"), reason="set RUBRICJUDGE_DATA")
def test_real_judges_of_stories():
    a, b = (load_set("ttcw").stored[name] for name in ("gpt4", "claudev13"))
    [swap] = audit([a, b], by="author").swaps
    before, after = ([v.value for grade in side for v in grade.verdicts] for side in (a, b))
    table = stats.contingency.crosstab(before, after).count
    agree, chance = table.trace(), stats.contingency.expected_freq(table).trace()
    assert swap.kappa == pytest.approx((agree - chance) / (672 - chance))
    assert swap.leniency == pytest.approx((sum(after) - sum(before)) / 672)
    means = (
        [x.score.value for x in summarize(side, by="author").groups.values()] for side in (a, b)
    )
    assert swap.ranking.tau == pytest.approx(stats.kendalltau(*means).statistic)
