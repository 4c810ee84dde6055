"""A judge's passes against thumbs, by a field's values and by length."""

from typing import Any

from rubricjudge.audit.choices import field_values
from rubricjudge.audit.labels.join import Catalog, Joined
from rubricjudge.audit.labels.verdicts import Answer, Verdicts
from rubricjudge.audit.stats.humans import HumanLabels
from rubricjudge.audit.stats.judges import Comparison
from rubricjudge.audit.stats.leniency import by_field, by_length
from rubricjudge.audit.whole.comparison import TaskComparison
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError

_PASSES = Criterion("The task passes", id="passes")


def strata(ours: TaskComparison, by: str | None) -> dict[str, Any]:
    """`by_field` and `by_length`, for a `WholeTaskJudge`."""
    if not ours.has_pass.any():
        if by is not None:
            raise InputError(
                "--by gives leniency, which on whole tasks needs thumbs and a judge that passes or "
                "fails them; leave it out, or turn ratings into thumbs with --map label=COLUMN "
                "--map label:5=up --map label:1=down and so on"
            )
        return {}
    pairs = _as_one_criterion(ours)
    field = None if by is None else by_field(pairs, by, field_values(pairs.people, by))
    return {"by_field": field, "by_length": by_length(pairs)}


def _as_one_criterion(ours: TaskComparison) -> Comparison:
    """A thumb is a label on the criterion "the task passes", so the code for criteria serves."""
    catalog, judge, joined = Catalog(), Verdicts(ours.judge.name), Joined({}, [], [], {})
    people = ours.people
    for entry, said, outcome in zip(people.entries, people.said, ours.outcomes, strict=True):
        if entry and outcome.passed is not None:
            own, key = catalog.entry(entry.id, entry.sample), (entry.id, entry.sample, _PASSES.id)
            own.task = entry.task
            own.add(_PASSES)
            judge.answers[key] = Answer(float(outcome.passed))
            joined.votes[key] = [(None, each.value) for each in said]
            joined.matched[key] = [each.label for each in said]
    return Comparison(judge, HumanLabels(joined, catalog, []))
