"""A rubric: the criteria of one task, flat, with unique ids."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, islice
from typing import Any

from rubricjudge.model.base import brief, located
from rubricjudge.model.criterion import Criterion, with_our_keys
from rubricjudge.model.errors import InputError
from rubricjudge.model.limits import RUBRIC, TASK, written_size

Rubric = tuple[Criterion, ...]
RubricLike = Iterable[str | Criterion | Mapping[str, Any]] | Criterion | Mapping[str, Any]

# The name of the one check that needs no function: see `_unearnable`.
NEVER_MET = "never_met"


class _Checked(tuple[Criterion, ...]):
    """A rubric that `as_rubric` has already validated, so that a task needn't validate it again."""


def as_rubric(items: RubricLike) -> Rubric:
    """Build a rubric from strings, criteria, their dicts, and trees (dicts with `children`)."""
    if isinstance(items, _Checked):
        return items
    if isinstance(items, Mapping | Criterion):
        items = [items]
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InputError(
            f"a rubric is a list of criteria, not {brief(items)}; "
            "put one criterion in [ ], or read a file with load_rubric"
        )
    leaves = _all_leaves(items, count(1), is_whole=True)
    if not leaves:
        raise InputError("the rubric is empty; give it at least one criterion")
    total = sum(abs(leaf.weight) for leaf in leaves)
    if total == 0:
        raise InputError("every weight in the rubric is 0, so it has no score; raise one")
    if not math.isfinite(total):
        raise InputError("the rubric's weights are too large to add up; scale them down")
    TASK.check(sum(map(size_of, leaves)))
    return _with_ids(leaves)


def size_of(criterion: Criterion) -> int:
    """The characters that a criterion takes in a task, with its sections' texts and tags."""
    names = (*criterion.path, *criterion.tags, *(criterion.levels or ()))
    check = criterion.check if isinstance(criterion.check, str) else ""
    size = len(criterion.text) + len(criterion.id) + len(check) + len(names) + sum(map(len, names))
    more = (criterion.description, criterion.level_descriptions, criterion.when, criterion.metadata)
    for each in filter(None, more):
        size += written_size(each, depth=4)
    return size


def leaves_of(item: object) -> list[Criterion]:
    return _leaves(item, count(1))


def _all_leaves(
    items: Iterable[Any], tally: Iterator[int], *, is_whole: bool = False
) -> list[Criterion]:
    """Flatten `items`. `tally` counts the tree's criteria and sections, for the size limit."""
    items = list(islice(items, RUBRIC.most + 1))
    leaves: list[Criterion] = []
    RUBRIC.check(len(items))
    weighed = {
        "weight" in item for item in items if isinstance(item, Mapping) and "requirement" in item
    }
    if len(weighed) > 1:
        # autorubric's default weight is 10 and ours is 1, so neither guess is safe.
        raise InputError("only some requirements have a weight; give each one")
    for position, item in enumerate(items, start=1):
        with located(f"criterion {position}"):
            # Passing the default id now avoids copying each criterion later to set it.
            leaves += _leaves(item, tally, f"c{len(leaves) + 1}" if is_whole else "")
    return leaves


def _leaves(item: object, tally: Iterator[int], usual_id: str = "") -> list[Criterion]:
    RUBRIC.check(next(tally))
    if isinstance(item, Criterion):
        return [item]
    if isinstance(item, str):
        return [Criterion(item, id=usual_id)]
    if not isinstance(item, Mapping):
        raise InputError(f"should be a string or an object with a text, not {brief(item)}")
    fields = with_our_keys(item)
    children = fields.pop("children", None)
    if children is None:
        return [Criterion(**{"id": usual_id, **fields})]
    node = Criterion(**fields)
    if not isinstance(children, list | tuple):
        raise InputError(f"children should be a list of criteria, not {brief(children)}")
    TASK.check(written_size(children, depth=2))
    return _flatten(node, _all_leaves(children, tally)) if children else [node]


def _flatten(section: Criterion, leaves: list[Criterion]) -> list[Criterion]:
    """Share a section's weight among its leaves, so that the flat score equals the tree's."""
    if section.weight < 0 or section.levels or section.check:
        raise InputError("a section can't be a penalty or have levels or a check; its leaves can")
    # Every leaf gets a copy of the section's tags, so the size is checked before they are made.
    TASK.check(size_of(section) * len(leaves))
    earnable = sum(leaf.weight for leaf in leaves if leaf.weight > 0)
    if not math.isfinite(earnable):
        raise InputError("the section's weights are too large to add up; scale them down")
    if not earnable and any(leaf.weight for leaf in leaves):
        raise InputError("a section of penalties alone has no weight to share; move them up")
    share = section.weight / earnable if earnable else 0.0
    flat = [_inside(section, leaf, leaf.weight * share) for leaf in leaves]
    return flat if earnable or not section.weight else [*flat, _unearnable(section)]


def _inside(section: Criterion, leaf: Criterion, weight: float) -> Criterion:
    return leaf.model_copy(
        update={
            "weight": weight,
            "required": section.required and leaf.required,
            "tags": tuple(dict.fromkeys((*section.tags, *leaf.tags))),
            "path": ("\n".join(filter(None, (section.text, section.description))), *leaf.path),
            "when": _both(section.when, leaf.when),
            "metadata": {**section.metadata, **leaf.metadata},
        }
    )


def _both(outer: str | None, inner: str | None) -> str | None:
    return f"Both of these hold: (1) {outer} (2) {inner}" if outer and inner else outer or inner


def _unearnable(section: Criterion) -> Criterion:
    """A stand-in for a section whose leaves all weigh 0: it earns 0, but its weight counts."""
    return section.model_copy(update={"required": False, "check": NEVER_MET})


def _with_ids(leaves: list[Criterion]) -> Rubric:
    rubric = _Checked(
        leaf if leaf.id else leaf.model_copy(update={"id": f"c{position}"})
        for position, leaf in enumerate(leaves, start=1)
    )
    [(commonest, uses)] = Counter(criterion.id for criterion in rubric).most_common(1)
    if uses > 1:
        raise InputError(f"{uses} criteria have the id {brief(commonest)}; make each unique")
    return rubric
