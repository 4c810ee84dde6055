"""A rubric with a model's rewordings in place."""

from collections.abc import Iterator
from itertools import count

from rubricjudge.model.criterion import Criterion
from rubricjudge.model.rubric import Rubric, as_rubric
from rubricjudge.rubrics.checking.verdicts import identity
from rubricjudge.rubrics.checking.wording import Review, Reviewed


def mended(rubric: Rubric, reviewed: Reviewed) -> Rubric:
    """Only a vague criterion keeps its id. Labels on the others wouldn't fit their new meaning."""
    taken = {criterion.id for criterion in rubric}
    criteria: list[Criterion] = []
    for criterion in rubric:
        review = reviewed.faults.get(identity(criterion))
        if review is None or needs_a_person(criterion, review):
            criteria.append(criterion)
        else:
            criteria += _reworded(criterion, review, reviewed.model, taken)
    return as_rubric(criteria)


def needs_a_person(criterion: Criterion, review: Review) -> bool:
    """Its levels or description were written for the old meaning, and may contradict a new one."""
    return review.fault != "vague" and bool(criterion.levels or criterion.description)


def _reworded(
    criterion: Criterion, review: Review, model: str, taken: set[str]
) -> Iterator[Criterion]:
    """The parts of a compound criterion share its weight, so the others' shares don't change."""
    new_ids = (f"{criterion.id}-{number}" for number in count(1))
    about = {"reworded_by": model, "original_id": criterion.id, "original_text": criterion.text}
    for text in review.rewording:
        id = criterion.id if review.fault == "vague" else next(x for x in new_ids if x not in taken)
        taken.add(id)
        changes = {"id": id, "text": text, "weight": criterion.weight / len(review.rewording)}
        yield criterion.model_copy(update={**changes, "metadata": criterion.metadata | about})
