"""Which labelled pairs to show a model, and how they become a lesson."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.wording import CUT, abridged
from rubricjudge.judging.prompting.lessons import Lesson, LessonExample
from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.hashing import cache_key, digest
from rubricjudge.model.task import Task

# In characters. Every later call about the criterion pays for its examples.
LONGEST_EXAMPLE = 2000
_LONGEST_PROMPT = 500
_LONGEST_REASON = 400
_EXAMPLES_A_SIDE = 2


@dataclass(frozen=True)
class Draft:
    """A lesson whose examples still know which pairs they are."""

    examples: tuple[Labelled, ...] = ()
    notes: tuple[str, ...] = ()

    def lesson(self, show_prompt: bool, *, without: str | None = None) -> Lesson:
        """`without` is the group that it is checked on, whose labels it mustn't give away."""
        shown = (pair for pair in self.examples if pair.group != without)
        return Lesson(notes=self.notes, examples=tuple(_example(p, show_prompt) for p in shown))


def disagrees(pair: Labelled) -> bool:
    """Whether the judge and most raters are on different sides. Both must have taken one."""
    return (pair.verdict.value == 1) != pair.is_met


def worked_examples(pairs: Sequence[Labelled]) -> tuple[Labelled, ...]:
    """As many met as not, so that they show where the line is, and don't just push one way."""
    short = [p for p in pairs if not p.task.files and len(p.task.final_answer) <= LONGEST_EXAMPLE]
    met, unmet = (side[:_EXAMPLES_A_SIDE] for side in _sides(short))
    return tuple(pair for two in zip(met, unmet, strict=False) for pair in two)


def most_telling(pairs: Sequence[Labelled]) -> list[Labelled]:
    """All the pairs, met and not in turn, the best to learn from first."""
    return [pair for two in zip_longest(*_sides(pairs)) for pair in two if pair]


def _sides(pairs: Sequence[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """The met pairs and the others: first disagreements, then unanimous, explained, short ones."""

    def rank(pair: Labelled) -> tuple[object, ...]:
        length = len(pair.task.final_answer) * 4 // LONGEST_EXAMPLE
        is_split = 0 < pair.share_met < 1
        return not disagrees(pair), is_split, not pair.comments, length, cache_key(pair.key)

    ranked = sorted(pairs, key=rank)
    return [p for p in ranked if p.is_met], [p for p in ranked if not p.is_met]


def halves(pairs: Sequence[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """Groups to learn from and groups to check on, with the disagreements dealt out evenly."""
    groups = defaultdict(list)
    for pair in pairs:
        groups[pair.group].append(pair)

    def rank(group: str) -> tuple[object, ...]:
        own = groups[group]
        return sum(map(disagrees, own)), sum(bool(pair.is_met) for pair in own), digest(group)

    dealt = [groups[group] for group in sorted(groups, key=rank, reverse=True)]
    return [p for own in dealt[1::2] for p in own], [p for own in dealt[::2] for p in own]


def raters_verdict(pair: Labelled) -> str:
    """The level nearest to the commonest value among the majority's."""
    [(value, _)] = Counter(v for v in pair.values if (v == 1) == pair.is_met).most_common(1)
    scale = pair.criterion.scale
    return min(
        scale, key=lambda name: ((scale[name] == 1) != pair.is_met, abs(scale[name] - value))
    )


def end_of_prompt(task: Task) -> str | None:
    """The end of the last turn, which is what the response most directly answers."""
    text = "".join(entry.text for entry in entries(task.prompt)[-1:])
    return f"{CUT} {text[-_LONGEST_PROMPT:]}" if len(text) > _LONGEST_PROMPT else text or None


def _example(pair: Labelled, show_prompt: bool) -> LessonExample:
    # Where raters differ, a comment may argue for the other verdict.
    comments = pair.comments if len(set(pair.values)) == 1 else ()
    return LessonExample(
        prompt=end_of_prompt(pair.task) if show_prompt else None,
        response=pair.task.final_answer,
        reason=abridged(comments[0], _LONGEST_REASON) if comments else None,
        verdict=raters_verdict(pair),
    )
