"""Which drafted criteria a program may decide.

A check takes the judge's place, so one that tests more or less than the criterion says would be
silently wrong. It is therefore made from the text, and only if the text says nothing else.
"""

import re

from rubricjudge.model.checks import DeclaredCheck

_SUBJECT = r"(?:(?:the )?(?:whole |entire )?(?:response|answer|reply|output|assistant) )?"
_HAS = r"(?:is|has|contains|uses|stays) "
_WORDS = r"(?P<number>\d{1,3}(?:,?\d{3})?) words(?: long| in total| in length)?"
_QUOTED = r"""(?:"([^"]+)"|“([^”]+)”|`([^`]+)`|'([^']+)')"""

# Each wording of a limit, with its field and what to add to its number: "under 50" is at most 49.
_LIMITS = (
    (rf"{_HAS}(?:at most|no more than|no longer than|within|up to) {_WORDS}", "max_words", 0),
    (rf"{_HAS}(?:under|fewer than|less than|shorter than) {_WORDS}", "max_words", -1),
    (rf"{_HAS}{_WORDS} or (?:fewer|less)", "max_words", 0),
    (rf"does not exceed {_WORDS}", "max_words", 0),
    (rf"{_HAS}(?:at least|no fewer than) {_WORDS}", "min_words", 0),
    (rf"{_HAS}{_WORDS} or more", "min_words", 0),
    (rf"(?:{_HAS}(?:over|more than|longer than)|exceeds) {_WORDS}", "min_words", 1),
)


def check_stated_in(text: str) -> DeclaredCheck | None:
    if _says("is valid JSON", text):
        return DeclaredCheck(valid_json=True)
    return _tool(text) or _phrase(text) or _limit(text)


def _says(wording: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(rf"{_SUBJECT}{wording}\.?", text, re.IGNORECASE)


def _tool(text: str) -> DeclaredCheck | None:
    """The name must be marked as a tool's, since "Calls the customer" names none."""
    name = r"""["'`]?([\w.-]*\w)["'`]?"""
    wordings = (rf"the (?:tool|function) {name}", r"(?:the )?`([\w.-]+)`(?: tool)?", r"(\w+_\w+)")
    found = next(filter(None, (_says(f"calls {wording}", text) for wording in wordings)), None)
    return DeclaredCheck(tool=found[1]) if found else None


def _limit(text: str) -> DeclaredCheck | None:
    for wording, field, step in _LIMITS:
        if found := _says(wording, text):
            number = int(found["number"].replace(",", "")) + step
            return DeclaredCheck.model_validate({field: number}) if number > 0 else None
    return None


def _phrase(text: str) -> DeclaredCheck | None:
    wording = rf"(?:contains|includes|says|uses) (?:the (?:exact )?(?:word|phrase|text) )?{_QUOTED}"
    phrase = "".join(found.groups("")) if (found := _says(wording, text)) else ""
    # Brackets or dots stand for something else, as in "Ref <number>".
    if not phrase.strip() or re.search(r"[<\[{…]|\.\.\.", phrase):
        return None
    # A first capital may only start a sentence. Any other is meant, as in "DONE".
    case = "(?i)" if phrase[1:] == phrase[1:].lower() else ""
    body = (
        re.escape(phrase).replace("\\ ", r"\s+").replace("'", "['\N{RIGHT SINGLE QUOTATION MARK}]")
    )
    return DeclaredCheck(pattern=f"{case}{_edge(phrase[0])}{body}{_edge(phrase[-1])}")


def _edge(character: str) -> str:
    """So that "lol" isn't found in "lollipop". Some other scripts have no spaces between words."""
    return r"\b" if character.isascii() and character.isalnum() else ""
