import random
from itertools import product
from math import comb, prod

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rubricjudge import Criterion, Judge, Task, Verdict, load_grades, save_grades
from rubricjudge.judging.fit import Fit
from rubricjudge.model.grade import Scoring
from rubricjudge.model.verdict import Fault
from rubricjudge.scoring.rules import make_grade
from rubricjudge.scoring.votes import count_votes
from rubricjudge.scoring.worst_case import is_complete, worst_cases
from rubricjudge.testing import FakeJudge, FakeReply

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
LEVELS = {"no": 0, "partly": 0.5, "yes": 1}
PLAIN, GRADED = Criterion("x"), Criterion("x", levels=LEVELS)
FAILED = Verdict.of_fault("", Fault(kind="timeout", message="Too slow.", retryable=True))


def graded(*pairs, clip="never", response="An answer."):
    task = Task(response=response, rubric=[criterion for criterion, _ in pairs])
    verdicts = [
        verdict.model_copy(update={"id": criterion.id})
        for criterion, (_, verdict) in zip(task.rubric, pairs, strict=True)
    ]
    return make_grade(task, verdicts, scoring=Scoring(clip=clip))


def said(value, **details):
    return Verdict.of_value("", value, **details)


def likely(probability):
    return said(float(probability > 0.5), probability=probability)


def voted(criterion, *values):
    return count_votes(criterion, [FAILED if v is None else said(v) for v in values], "majority")


@st.composite
def uncertain(draw):
    """A criterion, its verdict, and every verdict that it could have been, with its chance."""
    weight = draw(st.integers(-30, 40)) / 7
    kind = draw(st.sampled_from(["binary", "levels", "votes", "check", "not applicable"]))
    if kind == "not applicable":
        verdict = Verdict(id="", status="not_applicable")
        return Criterion("x", weight=weight, when="y"), verdict, [(verdict, 1)]
    if kind == "check":
        verdict = said(draw(st.sampled_from([0, 0.3, 1])))
        return Criterion("x", weight=weight, check=len), verdict, [(verdict, 1)]
    if kind == "binary":
        p = draw(st.integers(0, 10)) / 10
        return Criterion("x", weight=weight), likely(p), [(said(1), p), (said(0), 1 - p)]
    criterion = Criterion("x", weight=weight, levels=LEVELS)
    names = draw(st.lists(st.sampled_from(list(LEVELS)), min_size=2, max_size=5))
    shares = {name: names.count(name) / len(names) for name in LEVELS}
    verdict = said(LEVELS[names[0]], probability=shares["yes"], level_probabilities=shares)
    if kind == "votes":
        verdict = voted(criterion, *map(LEVELS.get, names))
    return criterion, verdict, [(said(LEVELS[name]), share) for name, share in shares.items()]


@seeded
@given(
    st.lists(uncertain(), min_size=1, max_size=5).filter(lambda r: any(c.weight for c, *_ in r)),
    st.sampled_from(["never", "task", "mean"]),
)
def test_it_is_the_mean_score_over_every_outcome(rubric, clip):
    criteria, verdicts, outcomes = zip(*rubric, strict=True)
    expected = graded(*zip(criteria, verdicts, strict=True), clip=clip).expected_score
    scores = [
        (graded(*zip(criteria, (v for v, _ in each), strict=True), clip=clip).score, each)
        for each in product(*outcomes)
    ]
    if scores[0][0] is None:
        assert expected is None
    else:
        mean = sum(score * prod(chance for _, chance in each) for score, each in scores)
        assert expected == pytest.approx(mean, abs=1e-7)


def test_each_outcome_is_clipped_and_not_their_mean():
    pairs = (PLAIN, likely(0.8)), (Criterion("x", weight=-5), likely(0.25))
    assert graded(*pairs).expected_score == pytest.approx(0.8 - 5 * 0.25)
    assert graded(*pairs, clip="task").expected_score == pytest.approx(0.8 * 0.75)


def test_clipping_a_long_rubric_of_whole_weights_is_exact():
    pairs = [(PLAIN, likely(0.5))] * 60 + [(Criterion("x", weight=-1), likely(0.5))] * 60
    mean = sum(comb(120, k) * max(0, k - 60) for k in range(121)) / 2**120 / 60
    assert graded(*pairs, clip="task").expected_score == pytest.approx(mean, abs=1e-12)


def test_clipping_with_unequal_weights_stays_close():
    draw = random.Random(0)
    terms = [(draw.uniform(0.1, 9) * (-1) ** n, draw.random()) for n in range(16)]
    sums = [(0, 1)]
    for w, p in terms:
        sums = [pair for s, q in sums for pair in ((s + w, q * p), (s, q * (1 - p)))]
    mean = sum(max(0, s) * q for s, q in sums) / sum(w for w, _ in terms if w > 0)
    grade = graded(*((Criterion("x", weight=w), likely(p)) for w, p in terms), clip="task")
    assert grade.expected_score == pytest.approx(mean, abs=1e-6)


@seeded
@given(st.lists(st.tuples(st.floats(0.01, 50), st.booleans(), st.booleans()), min_size=1))
def test_a_judge_that_is_sure_expects_the_score_itself(rubric):
    pairs = [(Criterion("x", weight=-w if bad else w), likely(met)) for w, bad, met in rubric]
    grade = graded(*pairs, clip="task")
    assert grade.expected_score == pytest.approx(grade.score, abs=1e-9)


def test_a_tree_weighs_its_leaves():
    tree = [{"text": "s", "weight": 3, "children": [{"text": "a", "weight": 2}, "b"]}, "c"]
    grade = graded(*zip(Task(rubric=tree).rubric, map(likely, (0.9, 0.3, 0.2)), strict=True))
    assert grade.expected_score == pytest.approx((3 * (2 * 0.9 + 0.3) / 3 + 0.2) / 4)


@pytest.mark.parametrize(
    ("criterion", "verdict", "expected"),
    [
        (PLAIN, said(1), None),
        (PLAIN, FAILED, None),
        (PLAIN, Verdict(id="", status="skipped"), None),
        (PLAIN, voted(PLAIN, 1, 1, None), None),
        (PLAIN, voted(PLAIN, 1, 0), 0.5),
        (Criterion("x", levels={"weak": 0.4, "good": 1}), said(1, probability=0.75), 0.85),
        # As under a probe, nothing says how the lower levels share the rest.
        (GRADED, said(0, probability=0.2), 0.2),
        (GRADED, said(0.5, probability=0.2), 0.2 + 0.8 * 0.5),
        (GRADED, said(1, probability=0.6), 0.6 + 0.4 * 0.5),
        (GRADED, said(1, probability=0.6, votes=[said(1)] * 3), 0.6 + 0.4 * 0.5),
    ],
)
def test_one_verdict(criterion, verdict, expected):
    assert graded((criterion, verdict)).expected_score == pytest.approx(expected)


def test_what_cannot_change_the_score_needs_no_probability():
    assert graded((PLAIN, likely(0.7)), (Criterion("x", weight=0), FAILED)).expected_score == 0.7
    assert graded((Criterion("x", weight=-1), FAILED), response="").expected_score == 0


@pytest.mark.parametrize("threshold", [0.1, 0.9])
def test_a_fit_moves_met_and_the_lower_levels_share_the_rest(threshold):
    shares = {"no": 0.1, "partly": 0.4, "yes": 0.5}
    raw = said(0.5, probability=0.5, level_probabilities=shares)
    fitted = Fit(intercept=1.0986123, threshold=threshold).applied(raw, GRADED)  # odds times 3
    assert graded((GRADED, fitted)).expected_score == pytest.approx(0.75 + 0.25 * 0.8 * 0.5)


def test_a_panel_pools_its_members_levels():
    shares = {"no": 0.1, "partly": 0.7, "yes": 0.2}
    votes = [said(0.5, probability=0.2, level_probabilities=shares), said(0), said(1)]
    grade = graded((GRADED, count_votes(GRADED, votes, "majority")))
    assert grade.expected_score == pytest.approx((0.55 + 0 + 1) / 3)


def test_a_cascade_counts_the_judge_that_decided(fake):
    answers = {"Says red": iter([1, 1, 1, 1, 0]), "Says blue": iter([0, 0, 0, 1, 1])}
    with FakeJudge(lambda _, criterion: bool(next(answers[criterion]))) as cheap:
        judge = Judge.cascade(cheap.judge(options={"samples": 5}), fake.judge(), confidence=0.8)
        grade = judge.grade("red blue", list(answers))
    assert [verdict.probability for verdict in grade.verdicts] == [0.8, None]
    assert grade.expected_score == pytest.approx((0.8 + 1) / 2)


@pytest.mark.parametrize("order", [1, -1])
def test_a_failed_vote_in_a_pair_is_missing_whichever_is_first(fake, order):
    with FakeJudge(script=lambda _: FakeReply(refusal="No.")) as failing:
        pair = [failing.judge(model="other"), fake.judge()][::order]
        panel = Judge.panel(pair, vote="unanimous").grade("red", ["Says blue"])
        first = failing.judge(options={"verdict_only": True})
        cascade = Judge.cascade(first, fake.judge(), confidence=0.8).grade("red", ["Says blue"])
    assert (panel.score, panel.expected_score, is_complete(panel)) == (0, None, False)
    assert (cascade.score, cascade.expected_score, is_complete(cascade)) == (0, 0, True)


def test_a_servers_probability_of_each_level_counts_and_is_cached(fake, tmp_path):
    fake.script = [FakeReply(top_tokens={"A": 0.1, "B": 0.7, "C": 0.2})]
    judge = fake.judge(cache=tmp_path, options={"verdict_only": True})
    grades = [judge.grade("An answer.", [GRADED]) for _ in range(2)]
    assert [(each.score, each.expected_score) for each in grades] == [
        (0.5, pytest.approx(0.55))
    ] * 2
    assert len(fake.requests) == 1


def test_it_is_exported_and_never_stored(tmp_path):
    grade = graded((PLAIN, likely(0.75)))
    save_grades([grade], tmp_path / "g.jsonl")
    save_grades([grade, graded((PLAIN, said(1)))], tmp_path / "g.csv")
    assert "expected" not in (tmp_path / "g.jsonl").read_text()
    assert load_grades(tmp_path / "g.jsonl")[0].expected_score == 0.75
    cells = [line.split(",")[-1] for line in (tmp_path / "g.csv").read_text().splitlines()]
    assert cells == ['"expected_score"', "0.75", '""']
    assert "score 1.000 · expected 0.750" in grade._repr_html_()


def test_the_worst_case_keeps_the_votes_that_were_cast():
    penalty = Criterion("x", weight=-1)
    grade = graded((PLAIN, voted(PLAIN, 1, 1, 1, None)), (penalty, voted(penalty, 0, 0, 0, None)))
    [worst] = worst_cases(grade)
    assert (is_complete(grade), is_complete(worst)) == (False, True)
    assert (worst.score, worst.expected_score) == (1, 0.75 - 0.25)


@pytest.mark.parametrize(("weight", "intercept"), [(1, -0.5), (-1, 0.5)])
def test_under_a_fit_a_failed_vote_gains_nothing(weight, intercept):
    criterion, fit, good = Criterion("x", weight=weight), Fit(intercept=intercept), int(weight > 0)

    def with_last_vote(last):
        grade = graded((criterion, fit.applied(voted(criterion, good, good, last), criterion)))
        return grade.model_copy(update={"judge": {"vote": "majority", "fit": fit.model_dump()}})

    [worst] = worst_cases(with_last_vote(None))
    assert worst.expected_score == 0 < with_last_vote(1 - good).expected_score < 2 / 3


@pytest.mark.parametrize(("incurred", "lowest"), [(0, 0.5), (1, -2)])
def test_the_worst_case_tries_an_unknown_condition_both_ways(incurred, lowest):
    grade = graded(
        (PLAIN, likely(1)),
        (Criterion("x", weight=-3), likely(incurred)),
        (Criterion("x", when="y"), FAILED),
    )
    assert min(each.expected_score for each in worst_cases(grade)) == lowest == grade.bounds[0]


@seeded
@given(
    st.lists(
        st.tuples(
            st.sampled_from([-3, 1, 2]),
            st.lists(st.sampled_from([0, 0.5, 1, None]), min_size=3, max_size=3),
        ),
        min_size=1,
        max_size=2,
    ),
    st.sampled_from(["never", "task"]),
)
def test_the_worst_case_is_the_least_over_every_way_that_failed_votes_could_go(rubric, clip):
    criteria = [Criterion("x", weight=weight, levels=LEVELS) for weight, _ in rubric]

    def with_votes(ballots):
        return graded(
            *((c, voted(c, *b)) for c, b in zip(criteria, ballots, strict=True)), clip=clip
        )

    ways = [product(*(LEVELS.values() if v is None else [v] for v in votes)) for _, votes in rubric]
    least = min(with_votes(ballots).expected_score for ballots in product(*ways))
    [worst] = worst_cases(with_votes([votes for _, votes in rubric]))
    assert worst.expected_score == pytest.approx(least, abs=1e-6)
