"""What may make a comparison of judges mislead, and what its sources don't allow."""

from collections.abc import Iterator, Sequence

from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.results import Pair
from rubricjudge.audit.swap.consistency import voted
from rubricjudge.audit.swap.pairs import Matched
from rubricjudge.audit.swap.ranking import MOST_VALUES
from rubricjudge.audit.swap.results import JudgeFacts, Swap
from rubricjudge.display.text import counted
from rubricjudge.model.base import brief
from rubricjudge.model.grade import Grade


def pair_name(pair: Pair) -> str:
    sample = "" if pair.sample is None else f" sample {pair.sample}"
    return f"task {brief(pair.task_id)}{sample} criterion {brief(pair.criterion)}"


def warnings(matched: Matched, swap: Swap, by: str | None) -> Iterator[str]:
    before, after = matched.before.name, matched.after.name
    both, grades = f"{before} and {after}", list(matched.grades.values())
    for has, lacks, pairs in ((before, after, swap.only_before), (after, before, swap.only_after)):
        if pairs:
            yield (
                f"{has} judged {counted(len(pairs), 'pair')} that {lacks} didn't, such as "
                f"{pair_name(pairs[0])}; the comparison is on the {counted(swap.tasks, 'task')} "
                "that both judged"
            )
    if any(_rule(old) != _rule(new) for old, new in grades):
        yield f"{both} were scored by different rules, which moves the figures too"
    if differing := sum(_weights(old) != _weights(new) for old, new in grades):
        yield (
            f"{both} have other criteria or weights on {counted(differing, 'task')}, which moves "
            "the figures too"
        )
    if swap.score and any(grade.scoring.clip == "mean" for grade in grades[0]):
        if min(swap.score.before.bounds[0], swap.score.after.bounds[0]) <= 0:
            yield "a mean score below 0 is shown as 0, but its change is from before that clip"
    if matched.before.grades and all(_is_copy(*each) for each in grades):
        yield (
            f"{both} have the same settings and verdicts, so one may be a copy, or from the cache; "
            "to see how far a judge agrees with itself, grade with --samples 3"
        )
    if by and not swap.ranking:
        yield f"there is no ranking by {brief(by)}: it takes 2 to {MOST_VALUES} values with a figure"


def _rule(grade: Grade) -> tuple[str | None, ...]:
    rule = grade.scoring
    return rule.clip, rule.mean_of, rule.passing, rule.by if rule.mean_of == "groups" else None


def _weights(grade: Grade) -> dict[str, tuple[float, bool]]:
    return {each.id: (each.weight, each.required) for each in grade.task.rubric}


def _is_copy(before: Grade, after: Grade) -> bool:
    return bool(before.judge) and (before.judge, before.verdicts) == (after.judge, after.verdicts)


def notes(
    judges: Sequence[Verdicts], facts: Sequence[JudgeFacts], swaps: Sequence[Swap], by: str | None
) -> Iterator[str]:
    """What the report can't give, and why."""
    if tables := _names(facts, "table"):
        lack = f"A table records no cost or samples ({tables})"
        if any(judge.tasks for judge in judges):
            yield f"{lack}. It is scored by the other judges' rubrics, with what it lacks unknown."
        else:
            yield (
                f"{lack}, and no weights, tags or metadata. Each criterion is taken to be "
                "required, to weigh 1 and to be no penalty."
            )
    if files := _names(facts, "clbench"):
        yield (
            f"CL-bench's file records no cost or samples, and one reason for a whole task ({files})."
            " It is scored from requirement_status, which its own score may not follow."
        )
    unsampled = [j for j, fact in zip(judges, facts, strict=True) if not fact.consistency]
    if panels := [j.name for j in unsampled if any(any(voted(grade)) for grade in j.grades)]:
        yield f"The votes of {', '.join(panels)} are different judges', so they are no samples."
    if any(judge.grades for judge in unsampled):
        whose = "" if len(unsampled) == len(judges) else " for the others"
        yield f"Self-consistency{whose} needs grades made with --samples 2 or more."
    if swaps and by is None:
        yield "A ranking needs answers by several models, or --by FIELD."


def _names(facts: Sequence[JudgeFacts], source: str) -> str:
    return ", ".join(judge.name for judge in facts if judge.source == source)
