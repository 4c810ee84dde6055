"""The cache's keys. Grading and `show` both make them here. They must never change."""

from collections.abc import Mapping
from typing import Any

from rubricjudge.judging.inputs import JudgeInput, Origin
from rubricjudge.judging.prompting.conversation import conversation, is_only_text
from rubricjudge.judging.prompting.lessons import description_in_keys
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.hashing import cache_key

Settings = Mapping[str, Any]


def input_key(settings: Settings, sample: int, inputs: JudgeInput) -> str:
    """A hash of one model's settings, and of all that it is shown of a task but the criteria."""
    shown = (inputs.prompt, inputs.reference, inputs.guidelines, inputs.response)
    files = [inputs.files.key] if inputs.files else []
    more = [] if is_only_text(inputs) else [conversation(inputs)]
    return cache_key(settings, sample, *shown, *files, *more)


def verdict_key(settings: Settings, of_input: str, criterion: Criterion) -> str:
    """Hashes only what the judge is shown, so new ids, tags or weights cost nothing.

    The other criteria in the same call are left out, so editing one asks again for it alone.
    """
    weight = criterion.weight if settings.get("show_weights") else criterion.weight < 0
    levels = list((criterion.levels or {}).items())
    described = (description_in_keys(criterion), criterion.level_descriptions)
    more = described if any(described) else ()
    return cache_key(of_input, criterion.text, criterion.path, levels, weight, *more)


def origin_key(settings: Settings, sample: int, origin: Origin) -> str:
    """The key of the notes that name the `input_key` of an input with this origin."""
    return cache_key(input_key(settings, sample, origin.inputs), origin.files, origin.examples)
