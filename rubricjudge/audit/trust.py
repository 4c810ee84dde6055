"""The rule behind an audit's conclusion. docs/auditing.md states it."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.breakdowns import Concern, Slice
from rubricjudge.audit.results import Humans, JudgeAudit, Labeller, Rank, TaskAgreement, Trust
from rubricjudge.audit.wording import MOST_LISTED, listed, quoted
from rubricjudge.display.text import counted

_POOR, _GOOD = 0.4, 0.6
_SELDOM = 0.5
_FEWEST_PAIRS, _ENOUGH_PAIRS, _FEWEST_GROUPS = 30, 100, 5
_MOST_UNKNOWN = 0.05
_MOST_BEHIND_RATERS = 0.1
_LEAST_TASK_ACCURACY, _NEARLY_ALL, _FEWEST_TASKS = 0.8, 0.9, 5
_MOST_FAVOUR = 0.05
_MOST_NAMED = 12
_VERBS = {"fails": "fails on", "weak": "is weak on", "untested": "hasn't been tested enough on"}
_OPENINGS: dict[Trust, str] = {
    "yes": "You can trust {} on criteria like these",
    "with_care": "Use {} with care",
    "no": "Do not trust {}",
    "too_little_evidence": "Too little evidence to trust {}",
}


def conclude(
    judge: JudgeAudit, unknown_share: float, humans: Humans, labelled_by: Labeller
) -> tuple[Trust, str]:
    """`unknown_share` counts missing verdicts too. The judge's own `trust` isn't read."""
    trust, found = _overall(judge, unknown_share, humans, labelled_by)
    is_usable = trust in ("yes", "with_care")
    # Whoever will use the judge needs every exception. Otherwise a few examples will do.
    most = _MOST_NAMED if is_usable else MOST_LISTED
    doubts = [*_concerns(judge, "fails", most)]
    if judge.pairs >= _FEWEST_PAIRS:
        doubts += _level_doubts(judge)
        doubts += [*_concerns(judge, "weak", most), *_against_guess(judge)]
        doubts += _concerns(judge, "untested", most) if trust != "no" else []
    remarks = [judge.by_field.conclusion] if judge.by_field and judge.by_field.differs else []
    if is_usable:
        doubts += _other_doubts(judge, unknown_share)
        if usual := usual_outcome(judge.task_level):
            remarks.append(f"Nearly every task {usual}, so accuracy on whole tasks says little.")
        if doubts:
            found += f", {'but' if trust == 'yes' else 'and'} it {doubts.pop(0)}"
            trust = "no" if _is_no_use(judge) else "with_care"
    opening = f"{_OPENINGS[trust].format(judge.name)}: {found}."
    return trust, " ".join([opening, *(f"It {doubt}." for doubt in doubts), *remarks])


def _overall(
    judge: JudgeAudit, unknown_share: float, humans: Humans, labelled_by: Labeller
) -> tuple[Trust, str]:
    """What all the pairs together show, by the kappa against single labels that raters get too."""
    kappa, interval = judge.pairwise_kappa, judge.ci95["pairwise_kappa"]
    if judge.pairs < _FEWEST_PAIRS:
        cure = "mend its unknown verdicts" if unknown_share >= 0.5 else "label more"
        return "too_little_evidence", f"only {counted(judge.pairs, 'pair')} compared; {cure}"
    if kappa is None or interval is None or judge.balanced_accuracy is None:
        return "too_little_evidence", "the labels need both met and unmet pairs"
    low, high = interval
    whom = "people" if labelled_by == "people" else "the model-labelled answers"
    evidence = _evidence(kappa, interval, humans)
    if kappa < _POOR and high < _GOOD:
        found = f"it agrees poorly with {whom} ({evidence})"
        if humans.alpha is not None and humans.alpha < _POOR:
            found += ", though so do the raters with each other"
        return "no", found
    if judge.groups < _FEWEST_GROUPS:
        found = f"its pairs come from only {counted(judge.groups, 'independent group')}"
        return "too_little_evidence", f"{found}; label tasks from {_FEWEST_GROUPS} or more"
    if low < _POOR and high >= _GOOD:
        found = f"its agreement could be poor or good ({evidence}); label more tasks"
        return "too_little_evidence", found
    if low >= _GOOD:
        return "yes", f"it agrees well with {whom} ({evidence})"
    if low >= _POOR and _reaches_ceiling(judge, humans):
        return "yes", f"it agrees with the raters as well as they do with each other ({evidence})"
    if high >= _GOOD:
        return "with_care", f"its agreement with {whom} could be moderate or good ({evidence})"
    return "with_care", f"it is shown to agree only moderately with {whom} ({evidence})"


def _evidence(kappa: float, interval: tuple[float, float], humans: Humans) -> str:
    span = " to ".join(map(_two_places, interval))
    if humans.pairwise_kappa is None:
        return f"kappa {_two_places(kappa)}, 95% interval {span}"
    theirs = f"between raters it is {_two_places(humans.pairwise_kappa)}"
    return f"kappa {_two_places(kappa)} with each rater, 95% interval {span}; {theirs}"


def _two_places(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}"  # never "-0.00"


def _reaches_ceiling(judge: JudgeAudit, humans: Humans) -> bool:
    gap, interval = judge.gap_to_raters, judge.ci95["gap_to_raters"]
    if gap is None or interval is None or humans.shared_pairs < _ENOUGH_PAIRS:
        return False
    return round(gap, 3) >= 0 and interval[0] >= -_MOST_BEHIND_RATERS


def _is_no_use(judge: JudgeAudit) -> bool:
    """Pooled kappa can be high for a judge that knows only which criteria are usually met."""
    standings = [each.standing for each in judge.by_criterion if each.standing]
    mostly_fails = 2 * standings.count("fails") > len(standings)
    return mostly_fails and judge.guess is not None and not judge.guess.beaten


def _concerns(judge: JudgeAudit, standing: str, most: int) -> Iterator[str]:
    found = [each for each in judge.concerns if each.standing == standing]
    if found:
        names = [f"{named(each)} ({each.evidence})" for each in found]
        yield f"{_VERBS[standing]} {listed(names, most)}"


def named(concern: Concern) -> str:
    if concern.kind == "pool":
        return f"the {concern.name}"
    return f"{'the tag ' if concern.kind == 'tag' else ''}{quoted(concern.name)}"


def _level_doubts(judge: JudgeAudit) -> Iterator[str]:
    """Met or not sees only a graded criterion's top level, but scores use every level."""
    missed = [each for each in judge.by_criterion if each.standing and _misses_levels(each)]
    names = [f"{quoted(each.name)} ({each.same_level:.0%})" for each in missed]
    if names or _misses_levels(judge):
        where = listed(names) or f"graded criteria ({judge.same_level:.0%})"
        yield f"seldom gives the labels' exact level on {where}"


def _misses_levels(found: JudgeAudit | Slice) -> bool:
    ends = found.ci95.get("same_level")
    return ends is not None and ends[1] < _GOOD and (found.same_level or 0) < _SELDOM


def _against_guess(judge: JudgeAudit) -> Iterator[str]:
    if (guess := judge.guess) and not guess.beaten:
        verb = "isn't shown to beat" if (guess.gap or 0) > 0 else "doesn't beat"
        figures = f"accuracy {judge.accuracy:.1%} against {guess.accuracy:.1%}"
        yield f"{verb} a guess of each criterion's commonest label ({figures})"


def _other_doubts(judge: JudgeAudit, unknown_share: float) -> Iterator[str]:
    if round(unknown_share, 12) > _MOST_UNKNOWN:
        yield f"has {unknown_share:.1%} of its verdicts unknown or missing"
    if judge.pairs < _ENOUGH_PAIRS:
        yield f"was compared on only {judge.pairs} pairs"
    yield from _task_doubts(judge.task_level)
    if judge.by_field and any(
        each.is_favour and abs(each.gap or 0) >= _MOST_FAVOUR for each in judge.by_field.contrasts
    ):
        yield f"doesn't treat every {judge.by_field.field} alike"


def _task_doubts(tasks: TaskAgreement) -> Iterator[str]:
    accuracy, kappa, cells = tasks.ci95["accuracy"], tasks.ci95["kappa"], tasks.confusion
    has_both = min(cells.tp + cells.fn, cells.tn + cells.fp) >= _FEWEST_TASKS
    if accuracy and accuracy[1] < _LEAST_TASK_ACCURACY:
        yield f"gets pass or fail right on only {tasks.accuracy:.0%} of tasks"
    elif kappa and kappa[1] < _POOR and has_both:
        figures = f"{tasks.accuracy:.0%} right, against {tasks.chance:.0%} by chance"
        yield f"is poor at telling which tasks pass ({figures})"


def usual_outcome(tasks: TaskAgreement) -> str | None:
    """The word `passes` or `fails`, if by the labels nearly every task does."""
    if tasks.tasks < _FEWEST_TASKS:
        return None
    passed = tasks.confusion.tp + tasks.confusion.fn
    if max(passed, tasks.tasks - passed) < _NEARLY_ALL * tasks.tasks:
        return None
    return "passes" if 2 * passed > tasks.tasks else "fails"


def conclude_all(judges: Sequence[JudgeAudit], ranking: Sequence[Rank]) -> str:
    """The conclusion on the most trusted judge, with ties broken by rank."""
    if len(judges) == 1:
        return judges[0].conclusion
    order = ["yes", "with_care", "too_little_evidence", "no"]
    places = {rank.name: place for place, rank in enumerate(ranking)}
    best = min(judges, key=lambda judge: (order.index(judge.trust), places.get(judge.name, 0)))
    if best.trust == "no":
        whom = f"any of these {len(judges)} judges, even the best, {best.name}"
        return best.conclusion.replace(f"trust {best.name}:", f"trust {whom}:", 1)
    poor = sum(judge.trust == "no" for judge in judges)
    others = [f"Do not trust {poor} of the others."] if poor else []
    return " ".join([best.conclusion, *_passed_over(judges, ranking, best), *others])


def _passed_over(
    judges: Sequence[JudgeAudit], ranking: Sequence[Rank], best: JudgeAudit
) -> Iterator[str]:
    """The report details the leader, so it says why when the conclusion is about another."""
    for judge in judges:
        if ranking and judge.name == ranking[0].name != best.name:
            why = next(_concerns(judge, "fails", MOST_LISTED), "is less trusted")
            yield f"The leader by macro-F1 is {judge.name}, but it {why}."
