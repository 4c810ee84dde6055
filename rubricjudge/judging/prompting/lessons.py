"""Notes and worked examples that belong to one criterion.

A lesson is added to its criterion's description. Every prompt shows that, after the text that a
task's calls share, so a lesson reaches every kind of judge and changes no other criterion's call.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from jinja2 import Environment, StrictUndefined, Template
from pydantic import field_validator, model_validator
from pydantic_core import PydanticCustomError

from rubricjudge.display.text import counted
from rubricjudge.judging.fit import criterion_name, plain_name
from rubricjudge.model.base import Frozen, Name, brief, suggestion
from rubricjudge.model.bundled import bundled
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError, warn
from rubricjudge.model.fence import fence
from rubricjudge.model.hashing import cache_key, short_hash
from rubricjudge.model.task import Task

# In a taught criterion's metadata: what stands for its description in cache keys. It is made of
# hashes that a grade records, so `show` can work the key out without the lesson's text.
_KEYED_AS = "rubricjudge.lesson"
_MOST_LISTED = 3


class LessonExample(Frozen):
    """A response, and the right verdict on it by the lesson's criterion.

    Attributes:
        prompt: What the response answered.
        response: The response that was judged.
        reason: Why that verdict is right.
        verdict: `met`, `unmet` or a level's name.
    """

    prompt: str | None = None
    response: str
    reason: str | None = None
    verdict: Name

    def fenced(self) -> str:
        """Each text has its own fence, so that a response can't write its own verdict."""
        texts = {"prompt": self.prompt, "response": self.response, "reason": self.reason}
        blocks = [fence(f"example_{k}", text) for k, text in texts.items() if text is not None]
        return "\n".join([*blocks, f"Right verdict: {self.verdict}"])


class Lesson(Frozen):
    """What the judge is told about one criterion, besides the rubric's own words.

    Attributes:
        notes: How to apply the criterion, a sentence or two each.
        examples: Responses with their right verdicts.
    """

    notes: tuple[str, ...] = ()
    examples: tuple[LessonExample, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _validate_shape(cls, given: object) -> object:
        if not isinstance(given, Mapping) or given.keys() - cls.model_fields.keys():
            # Unlike a ValueError, this is reported with the lesson's key.
            raise PydanticCustomError("lesson", 'should look like {"notes": [], "examples": []}')
        return given

    @field_validator("notes", mode="before")
    @classmethod
    def _one_note_or_many(cls, notes: object) -> object:
        return (notes,) if isinstance(notes, str) else notes

    def text(self) -> str:
        notes = [note for note in self.notes if note.strip()]
        examples = [example.fenced() for example in self.examples]
        return _template().render(notes=notes, examples=examples).strip()


class Lessons:
    """A judge's lessons. `hashes` has each one's hash, by the hash of its criterion's text."""

    def __init__(self, lessons: Mapping[str, Lesson]) -> None:
        self._lessons = {plain_name(name): lesson for name, lesson in lessons.items()}
        if len(self._lessons) < len(lessons):
            raise InputError("two lessons' criteria differ only in spacing; merge the lessons")
        self._texts = {name: text for name, each in self._lessons.items() if (text := each.text())}
        self.hashes = {short_hash(name): short_hash(text) for name, text in self._texts.items()}
        self._unmatched = dict.fromkeys(self._texts)

    def taught(self, criterion: Criterion) -> Criterion:
        """The criterion as the judge is shown it."""
        if (text := self._texts.get(criterion_name(criterion))) is None:
            return criterion
        description = "\n\n".join(filter(None, (criterion.description, text)))
        return keyed(criterion, self.hashes).model_copy(update={"description": description})

    def matched_with(self, tasks: Iterable[Task]) -> Iterator[Task]:
        """Each task, checked against the lessons. At the end, warns once of any that fit none."""
        for task in tasks:
            for criterion in task.rubric if self._texts else ():
                self._validate_verdicts(criterion, task)
                if not criterion.check:  # Code reads no lesson.
                    self._unmatched.pop(criterion_name(criterion), None)
                self._unmatched.pop(plain_name(criterion.when or ""), None)
            yield task
        unmatched, self._unmatched = list(self._unmatched), {}
        if unmatched:
            more = ["..."] * (len(unmatched) > _MOST_LISTED)
            names = [*map(brief, unmatched[:_MOST_LISTED]), *more]
            warn(
                f"the judge has {counted(len(unmatched), 'lesson')} for no criterion that it is "
                f"asked in these tasks ({', '.join(names)}); if a criterion was reworded, give its "
                "lesson the new text, or delete the lesson"
            )

    def _validate_verdicts(self, criterion: Criterion, task: Task) -> None:
        lesson = self._lessons.get(criterion_name(criterion))
        for number, example in enumerate(lesson.examples if lesson else (), start=1):
            if example.verdict not in criterion.scale:
                raise InputError(
                    f"the lesson for {brief(criterion.text)}, example {number}: in task {task.id} "
                    f"that criterion has no verdict {brief(example.verdict)}; "
                    f"{suggestion(example.verdict, criterion.scale)}"
                )


def keyed(criterion: Criterion, hashes: Mapping[str, str]) -> Criterion:
    """The criterion with the cache key that it has under the lessons with these `hashes`."""
    if (lesson := hashes.get(short_hash(criterion_name(criterion)))) is None:
        return criterion
    return criterion.model_copy(
        update={"metadata": {_KEYED_AS: cache_key(criterion.description, lesson)}}
    )


def description_in_keys(criterion: Criterion) -> object:
    return criterion.metadata.get(_KEYED_AS, criterion.description)


@cache
def _template() -> Template:
    source = bundled("prompts", "lesson.txt").read_text(encoding="utf-8")
    return Environment(undefined=StrictUndefined, trim_blocks=True).from_string(source)
