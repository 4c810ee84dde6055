"""Rated responses: which are good and which bad, which are held out, and which the writer sees."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from statistics import fmean

from rubricjudge.audit.labels.join import Catalog, place_of
from rubricjudge.audit.labels.whole import TaskLabels, read_task_labels
from rubricjudge.audit.wording import abridged
from rubricjudge.display.text import counted
from rubricjudge.model.errors import InputError
from rubricjudge.model.fence import fence
from rubricjudge.model.hashing import cache_key, digest
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.rubrics.shown import without_response
from rubricjudge.scoring.grouping import cluster_of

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
    catalog = Catalog()
    for task in tasks:
        catalog.add_task(task)
    rated = read_task_labels(labels, catalog)
    answered = [t for t in tasks if (t.id, t.sample) in rated.tasks and t.response is not None]
    means = {t.name: fmean(o.value for o in rated.tasks[t.id, t.sample]) for t in answered}
    line = 0.5 if rated.kind == "thumbs" else _line(list(means.values()))
    groups: dict[str, str] = {}
    examples = [
        Example(
            task,
            means[task.name] > line,
            tuple(o.label.reason for o in rated.tasks[task.id, task.sample] if o.label.reason),
            # A response that was logged twice mustn't be on both sides.
            groups.setdefault(cache_key(task.prompt, task.response), cluster_of(task)),
        )
        for task in answered
        if means[task.name] != line
    ]
    warnings += [*rated.warnings, *_left_out(labels, catalog, rated, len(answered), len(examples))]
    if rated.kind == "rating" and examples:
        warnings.append(f"ratings above {line:.3g} are taken as good, and those below it as bad")
    _validate_enough(examples, warnings)
    return examples


def _line(ratings: Sequence[float]) -> float:
    """The point between two ratings that splits the examples most evenly."""
    distinct = sorted(set(ratings))
    between = [(low + high) / 2 for low, high in pairwise(distinct)]
    if not between:
        return 0.0
    return min(between, key=lambda line: abs(fmean(each > line for each in ratings) - 0.5))


def _left_out(
    labels: Sequence[Label], catalog: Catalog, rated: TaskLabels, answered: int, decided: int
) -> Iterator[str]:
    if others := [label for label in labels if not catalog.is_for_whole_task(label)]:
        yield (
            f"left out for being on a criterion, and not on a whole response: "
            f"{counted(len(others), 'label')} (first: {place_of(others[0])})"
        )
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
