"""From matched verdicts and labels to an `Audit`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from rubricjudge.audit.breakdowns import Breakdown
from rubricjudge.audit.choices import field_values, models_field, validate_focus
from rubricjudge.audit.disputed import OnTask, disputed_tasks
from rubricjudge.audit.hard_pairs import heed_picked
from rubricjudge.audit.labels.join import Catalog, Joined, Key
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.report import Audit
from rubricjudge.audit.results import Humans, JudgeAudit, Labeller, Pair, Rank
from rubricjudge.audit.stats import metrics
from rubricjudge.audit.stats.alt_test import alt_test
from rubricjudge.audit.stats.criteria import criterion_fields
from rubricjudge.audit.stats.estimates import Estimate, as_fields, from_confusion, paired_gap
from rubricjudge.audit.stats.guess import against_guess
from rubricjudge.audit.stats.humans import HumanLabels
from rubricjudge.audit.stats.judges import Comparison, counts
from rubricjudge.audit.stats.leniency import by_field, by_length
from rubricjudge.audit.stats.levels import with_levels
from rubricjudge.audit.stats.rewordings import in_own_words, rewordings
from rubricjudge.audit.trust import conclude, conclude_all
from rubricjudge.audit.whole.audits import of_whole_tasks, with_whole_tasks
from rubricjudge.display.text import counted
from rubricjudge.judging.probe import has_probe
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label

_MANY_TIES = 0.05


def findings(
    judges: list[Verdicts],
    catalog: Catalog,
    joined: Joined,
    *,
    labelled_by: Labeller = "people",
    focus: Sequence[str] = (),
    by: str | None = None,
) -> Audit:
    validate_focus(focus, [judge.name for judge in judges])
    if joined.whole and not joined.votes:
        return _with_tasks(of_whole_tasks(judges, catalog, joined, labelled_by, focus, by), catalog)
    for judge in judges:
        if judge.answers.keys().isdisjoint(joined.votes):
            labelled = pairs_of([*_keys(joined.unmatched), *joined.votes])
            raise InputError(
                f"no label matches a verdict of {brief(judge.name)}. The labels have "
                f"{examples(labelled)}; the verdicts have "
                f"{examples([*pairs_of(judge.answers), *judge.strays])}. Use the same task ids, "
                "and each criterion's id or text; or name a column of labels on whole tasks with "
                "--map label=COLUMN"
            )
    people = HumanLabels(joined, catalog, [row for judge in judges for row in judge.rows])
    humans = people.humans()
    comparisons = [Comparison(judge, people) for judge in judges]
    by = by or models_field([entry.task for entry in people.entries if entry.task])
    values = [] if by is None else field_values(people, by)
    audits = [
        _judge_audit(
            each,
            catalog,
            humans,
            joined.unmatched,
            labelled_by,
            by_field(each, by, values) if by else None,
        )
        for each in comparisons
    ]
    ranking = _ranking(comparisons, people) if len(judges) > 1 else []
    warnings = [*joined.warnings, *(text for judge in judges for text in judge.warnings)]
    warnings += [*_lost_labels(audits), *_dropped_ties(humans, ranking), *_probed(judges)]
    if len(judges) > 1 and not ranking:
        warnings.append("no labelled pair was settled by every judge, so there is no ranking")
    reworded = rewordings(judges, people)
    conclusion = conclude_all([each for each in audits if each.name in focus] or audits, ranking)
    found = Audit(
        judges=audits,
        humans=humans,
        ranking=ranking,
        warnings=warnings,
        conclusion=" ".join([conclusion, *(each.conclusion for each in reworded)]),
        labelled_by=labelled_by,
        focus=list(dict.fromkeys(focus)),
        rewordings=reworded,
    )
    found = with_whole_tasks(heed_picked(found, judges, catalog, joined), judges, catalog, joined)
    return _with_tasks(found, catalog)


def _with_tasks(audit: Audit, catalog: Catalog) -> Audit:
    found: list[OnTask] = [each for judge in audit.judges for each in judge.disagreements]
    if audit.whole_tasks:
        found += [each for judge in audit.whole_tasks.judges for each in judge.disagreements]
    return audit.model_copy(update={"tasks": disputed_tasks(found, catalog)})


def _probed(judges: Sequence[Verdicts]) -> Iterator[str]:
    """A probe has thousands of weights, so it can learn its own labels by heart."""
    for judge in judges:
        if judge.grades and has_probe(judge.grades[0].judge):
            yield (
                f"{judge.name} was aligned to some labels; if these are among them, its figures "
                "are far too high"
            )


def _keys(labels: Iterable[Label]) -> list[Key]:
    return list(dict.fromkeys((str(x.task_id), x.sample, str(x.criterion)) for x in labels))


def _judge_audit(
    ours: Comparison,
    catalog: Catalog,
    humans: Humans,
    unmatched: list[Label],
    labelled_by: Labeller,
    breakdown: Breakdown | None,
) -> JudgeAudit:
    judge, people, figures = ours.judge, ours.people, ours.figures()
    matched, settled, pairs = (int(mask.sum()) for mask in (ours.matched, ours.settled, ours.used))
    # Where one side says that a criterion doesn't apply, the pair of its condition shows that.
    asked = (key for key in people.keys if key not in judge.not_applicable)
    unanswered = [*_keys(unmatched), *(key for key in asked if key not in judge.answers)]
    unlabelled = (key for key in judge.answers if not people.has_label(key))
    # Grades record the judge's failures, but a table may just lack the row. So for a table, each
    # labelled pair without a verdict counts as unknown.
    missing = len(unanswered) if judge.rows else 0
    lacking, tasks = 1 - settled / (matched + missing), ours.task_level()
    fields, standing_in = as_fields(figures), alt_test(people, ours.values)
    if isinstance(standing_in, str):
        fields["undefined"]["alt_test"] = standing_in
    found = JudgeAudit(
        name=judge.name,
        pairs=pairs,
        confusion=counts(ours.rows),
        macro_f1_bounds=ours.macro_f1_bounds(missing),
        matched=matched,
        ties=settled - pairs,
        unknown=matched - settled,
        unknown_share=(matched - settled) / matched,
        groups=len(np.unique(people.groups[ours.used])),
        cost_per_1000=judge.cost_per_1000,
        task_level=tasks,
        alt_test=None if isinstance(standing_in, str) else standing_in,
        trust="too_little_evidence",  # until it is concluded from the rest, below
        conclusion="",
        guess=against_guess(ours),
        by_field=breakdown,
        by_length=by_length(ours),
        disagreements=ours.disagreements(),
        unmatched_labels=list(pairs_of(unanswered)),
        unmatched_verdicts=[*judge.strays, *pairs_of(unlabelled)],
        **criterion_fields(ours, catalog, unmatched),
        **fields,
    )
    found = in_own_words(with_levels(found, ours), ours)
    trust, conclusion = conclude(found, lacking, humans, labelled_by)
    return found.model_copy(update={"trust": trust, "conclusion": conclusion})


def _ranking(comparisons: Sequence[Comparison], people: HumanLabels) -> list[Rank]:
    common = np.logical_and.reduce([each.used for each in comparisons])
    if not common.any():
        return []

    def standing(each: Comparison) -> float:
        # Macro-F1 is undefined only if all verdicts and labels are the same, which ranks as 1.
        return -float(np.nan_to_num(metrics.macro_f1(each.rows[common].sum(axis=0)), nan=1))

    ordered, groups = sorted(comparisons, key=standing), people.groups[common]
    settled = np.logical_and.reduce([each.settled for each in comparisons])
    ranks = []
    for each in ordered:
        rows = each.rows[common]
        figures = from_confusion(rows, groups, macro_f1=metrics.macro_f1, kappa=metrics.kappa)
        figures |= from_confusion(
            each.pairwise[settled], people.groups[settled], pairwise_f1=metrics.macro_f1
        )
        if each is ordered[0]:
            figures["gap"] = Estimate(0.0, (0.0, 0.0))
        else:
            figures["gap"] = paired_gap(rows, ordered[0].rows[common], groups, metrics.macro_f1)
        name, cost = each.judge.name, each.judge.cost_per_1000
        ranks.append(Rank(name=name, pairs=len(rows), cost_per_1000=cost, **as_fields(figures)))
    return ranks


def _dropped_ties(humans: Humans, ranking: Sequence[Rank]) -> Iterator[str]:
    if humans.ties <= _MANY_TIES * humans.pairs:
        return
    yield (
        f"the raters are evenly split on {counted(humans.ties, 'pair')} "
        f"({humans.ties / humans.pairs:.0%}). Figures against the majority leave out those hard "
        "pairs, and so flatter a judge; the pairwise figures and the conclusion keep them. "
        "Another rater would settle them"
    )
    best = max(ranking, key=lambda rank: rank.pairwise_f1 or 0, default=None)
    if best and best is not ranking[0]:
        yield f"with the ties put back, {best.name} ranks first, not {ranking[0].name}"


def _lost_labels(audits: Sequence[JudgeAudit]) -> Iterator[str]:
    """One warning for all the judges that lack the same pairs."""
    judges: dict[str, list[str]] = {}
    for audit in audits:
        if lost := audit.unmatched_labels:
            text = f"{counted(len(lost), 'labelled pair')}, such as {examples(lost)}"
            judges.setdefault(text, []).append(audit.name)
    for text, names in judges.items():
        yield f"no verdict from {', '.join(names)} matches {text}"


def pairs_of(keys: Iterable[Key]) -> Iterator[Pair]:
    return (Pair(task_id=id, sample=sample, criterion=name) for id, sample, name in keys)


def examples(pairs: Iterable[Pair]) -> str:
    shown = (
        f"task {brief(pair.task_id)}{'' if pair.sample is None else f' sample {pair.sample}'} "
        f"criterion {brief(pair.criterion)}"
        for pair in islice(pairs, 3)
    )
    return ", ".join(shown) or "nothing"
