"""Rated responses: which are good and which bad, which are held out, and which the writer sees."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from statistics import fmean

from rubricjudge.audit.labels.join import Catalog, place_of
from rubricjudge.audit.labels.models import Member
from rubricjudge.audit.labels.whole import Opinion, TaskLabels, read_task_labels
from rubricjudge.audit.wording import abridged
from rubricjudge.display.text import counted
from rubricjudge.formats.readers.scalars import is_blank
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.fence import fence
from rubricjudge.model.hashing import digest
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.rubrics.drafting.related import related_groups
from rubricjudge.rubrics.shown import without_response
from rubricjudge.scoring.grouping import cluster

FEWEST_A_SIDE = 3

_SHOWN, _MORE_COMMENTS, _COMMENTS_EACH = 12, 40, 3
# In characters.
_LONGEST_PART, _LONGEST_RESPONSE, _LONGEST_COMMENT = 1500, 2000, 400


@dataclass(frozen=True)
class Example:
    """Examples in one `group` are never both drafted from and held out."""

    task: Task
    is_good: bool
    comments: tuple[str, ...]
    group: str


def rated_examples(
    tasks: Sequence[Task], labels: Sequence[Label], warnings: list[str]
) -> list[Example]:
    _validate_given(tasks, labels)
    catalog = Catalog()
    for task in tasks:
        catalog.add_task(task)
    labels = _on_these_responses(labels, tasks, warnings)
    rated = read_task_labels(labels, catalog)
    answered = [t for t in tasks if (t.id, t.sample) in rated.tasks and t.response is not None]
    opinions = [rated.tasks[task.id, task.sample] for task in answered]
    means = [fmean(each.value for each in said) for said in opinions]
    line = 0.5 if rated.kind == "thumbs" else _line(means)
    groups = related_groups(answered, list(map(_cluster, answered, opinions)))
    examples = [
        Example(task, mean > line, tuple(o.label.reason for o in said if o.label.reason), group)
        for task, said, mean, group in zip(answered, opinions, means, groups, strict=True)
        if mean != line
    ]
    warnings += [*rated.warnings, *_left_out(labels, catalog, rated, len(answered), len(examples))]
    if rated.kind == "rating" and examples:
        warnings.append(f"ratings above {line:.3g} are taken as good, and those below it as bad")
    _validate_enough(examples, warnings)
    return examples


def _validate_given(tasks: Sequence[Task], labels: Sequence[Label]) -> None:
    if not labels:
        raise InputError(
            "there are no ratings; give them as labels, or as `rating` in each task's metadata, "
            "or draft a rubric for each task with draft_task_rubrics"
        )
    if all(task.response is None for task in tasks):
        others = (
            f" (other fields are {brief(list(tasks[0].metadata))})" if tasks[0].metadata else ""
        )
        raise InputError(
            f"there are ratings, but no task has a response{others}; name its column with --map "
            "response=COLUMN, join a file with --responses, or use --per-task"
        )


def _on_these_responses(
    labels: Sequence[Label], tasks: Sequence[Task], warnings: list[str]
) -> list[Label]:
    """A label that names a model is about that model's response, and no other."""
    members: defaultdict[str, list[Member]] = defaultdict(list)
    for task in tasks:
        members[task.id].append(Member.of(task))
    models_rated = Counter(id for id, _ in {(x.task_id, x.model) for x in labels if x.model})
    kept = []
    for label in labels:
        here = members[label.task_id]
        own = [each.sample for each in here if each.model == label.model]
        if label.model and label.sample is None and len(own) == 1:
            kept.append(replace(label, sample=own[0]))
            continue
        # A task that names no model is the rated one, unless several are rated under its id.
        is_clear = len(here) == 1 and (here[0].model or models_rated[label.task_id] > 1)
        if own or not (label.model and is_clear):
            kept.append(label)
    if lost := len(labels) - len(kept):
        warnings.append(
            f"left out for naming a model that the task's `model` doesn't: {counted(lost, 'label')}"
        )
    return kept


def _cluster(task: Task, said: Sequence[Opinion]) -> str:
    """A group that the labels state serves if the task has none."""
    groups = (task.group, *(each.label.group for each in said))
    return cluster(task.id, next(filter(None, groups), None))


def _line(ratings: Sequence[float]) -> float:
    """The point between two ratings that splits the examples most evenly, then the most central."""
    distinct = sorted(set(ratings))
    between = [(low + high) / 2 for low, high in pairwise(distinct)]
    if not between:
        return fmean(distinct or [0])
    middle = (distinct[0] + distinct[-1]) / 2

    def unevenness(line: float) -> tuple[int, float]:
        return abs(2 * sum(each > line for each in ratings) - len(ratings)), abs(line - middle)

    return min(between, key=unevenness)


def _left_out(
    labels: Sequence[Label], catalog: Catalog, rated: TaskLabels, answered: int, decided: int
) -> Iterator[str]:
    if others := [label for label in labels if not catalog.is_for_whole_task(label)]:
        yield (
            f"left out for being on a criterion, and not on a whole response: "
            f"{counted(len(others), 'label')} (first: {place_of(others[0])})"
        )
    if unrated := sum(is_blank(label.label) and bool(label.reason) for label in labels):
        yield f"left out for having no rating: {counted(unrated, 'comment')}"
    if lost := len(rated.tasks) - answered:
        yield f"left out for having no response among the tasks: {counted(lost, 'rated task')}"
    if answered > decided:
        yield f"left out for being neither good nor bad: {counted(answered - decided, 'response')}"


def _validate_enough(examples: Sequence[Example], warnings: Sequence[str]) -> None:
    good = sum(each.is_good for each in examples)
    if min(good, len(examples) - good) < FEWEST_A_SIDE:
        why = f" ({'; '.join(warnings)})" if warnings else ""
        raise InputError(
            f"a rubric is drafted from {FEWEST_A_SIDE} or more good responses and as many bad "
            f"ones, and there are {good:,} good and {len(examples) - good:,} bad{why}; rate more, "
            "or draft a rubric for each task with --per-task"
        )


def in_turn(examples: Sequence[Example]) -> list[Example]:
    """Bad and good in turn: first those with comments, then in an order fixed by their names."""
    ranked = sorted(examples, key=lambda each: (not each.comments, digest(each.task.name)))
    sides = ([each for each in ranked if each.is_good == side] for side in (False, True))
    return [each for two in zip_longest(*sides) for each in two if each]


def sampled(examples: Sequence[Example], most: int) -> list[Example]:
    """As many good as bad, where there are enough. Comments play no part, as they mark extremes."""
    bare = in_turn([replace(each, comments=()) for each in examples])[:most]
    names = {each.task.name for each in bare}
    return [each for each in examples if each.task.name in names]


def split(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """The examples to draft from, and a third of the groups to hold out, with their share of each.

    None is held out if that would leave only good or only bad ones to draft from.
    """
    groups = defaultdict(list)
    for example in examples:
        groups[example.group].append(example.is_good)
    held = set(sorted(groups, key=lambda name: (fmean(groups[name]), digest(name)))[1::3])
    rest = [each for each in examples if each.group not in held]
    if len({each.is_good for each in rest}) < 2:
        return list(examples), []
    return rest, [each for each in examples if each.group in held]


def for_the_writer(examples: Sequence[Example], show_prompt: bool) -> tuple[list[str], list[str]]:
    """Some examples, and the comments on the rest."""
    ordered = in_turn(examples)
    comments = dict.fromkeys(text for each in ordered[_SHOWN:] for text in _comments(each))
    return [_example(each, show_prompt) for each in ordered[:_SHOWN]], [*comments][:_MORE_COMMENTS]


def _example(example: Example, show_prompt: bool) -> str:
    task = example.task
    lines = [
        without_response(task, longest=_LONGEST_PART, show_prompt=show_prompt),
        fence("rated_response", abridged(task.final_answer, _LONGEST_RESPONSE)),
        "The work also has files, which aren't shown." if task.files else "",
        f"People rated it: {_word(example)}",
        *_comments(example),
    ]
    return "\n".join(filter(None, lines))


def _comments(example: Example) -> list[str]:
    texts = (abridged(text, _LONGEST_COMMENT) for text in example.comments[:_COMMENTS_EACH])
    return [fence("comment", text, rated=_word(example)) for text in texts]


def _word(example: Example) -> str:
    return "good" if example.is_good else "bad"
