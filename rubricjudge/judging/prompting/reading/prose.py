"""Finds where the words around an answer contradict it or take it back. They never give one.

A mention of a label is a claim if its subject is the verdict, the criterion or an id, and it isn't
supposed, asked or quoted. A claim found in error costs one more call; one missed, a wrong verdict.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from rubricjudge.backends.calls import Unreadable
from rubricjudge.judging.prompting.reading.answers import REPEATS, Found
from rubricjudge.judging.prompting.reading.judged import Judged, words_of
from rubricjudge.judging.prompting.reading.names import label_of, yes_or_no
from rubricjudge.model.criterion import Criterion

Chosen = tuple[Criterion, str]  # a criterion, and the label that the answer gave it

# Each claim is held against every answer, so a judge in a loop must not make thousands.
_MAX_CLAIMS = 2000
_LONGEST_LEAD = 120  # characters
_LONGEST_ID = 6  # words
_OUR_LABELS = ("met", "unmet")
_OTHER_LABELS = ("yes", "no", "true", "false", "pass", "fail")

# In order, these leave fewer ways to say each thing.
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"```\w*|[*#]+|</\w+>", ""),
        ("[\u2018\u2019\u201c\u201d]", "'"),
        ("criteria_met", "verdict"),
        (r"[^\S\n]{2,}|[\r\t_]", " "),
        (r"verdict:? ?\n\s*", "verdict: "),
        (r"n't\b", " not"),
        (r"(?:satisfied|fulfilled)\b", "met"),
        (r"\b(?<!that )(?:meets|satisfies) th(?:e|is) criterion", "it is met"),
        (
            r"\b(?:does not|fails to) (?:\w+ly )?(?:meet|satisfy) "
            r"th(?:e|is) (?:criterion|requirement)",
            "it is unmet",
        ),
    )
]

# What comes before a label.
_CLAUSE_START = re.compile(r"[.!?;]\s|\n|\bno,|\b(?:but|however)\b|, (?:so|thus|hence)\b")
_ASIDE = re.compile(r"\([^()]*\)|(?<=verdict), [^,]*,")
_LINK = re.compile(
    r"is|are|was|s|has|be|been|remains|should|must|would|to|as|say|meant?|not|never|only"
    r"|here|now|still|also|indeed|therefore|thus|hence|so|no|sorry|wait|\w+ly"
)
_VERDICT = re.compile(r"verdict|judge?ment|decision|rating|level|score|correction")
# After one of these, "true" or "good" is ordinary English, so only our own labels count.
_PRONOUN = re.compile(
    r"criteri(?:on|a)|requirements?|answer|conclusion|result|status|final|edit|update|boxed"
    r"|it|this|that|both|all|i|"
)
_SUPPOSED = re.compile(
    r"""\b(?:if|whether|unless|when(?!\ i\b)|otherwise|could|might|none|nothing|part\ of
        |no\ (?:criteri\w+|requirements?|evidence))\b
    | ^(?:for\ .*\ )?to\ be$ | \b(?:check|verify|confirm)\ that\b
    | ^(?!.*\b(?:i|my)\b).*\bwould\b
    | \b(?:says|claims|states|asserts|announces|insists)(?:\ (?:that|the|this|its|own|final))*
        \ \w+(?:\ is)?(?:\ not)?$""",
    re.VERBOSE,
)
_DOUBTED = re.compile(r"not (?:think|believe|say)\b")
_QUOTATION = re.compile(r""".*(?:["`]|(?<!\w)['>]) ?(\w.*)""")

# What comes after it.
_LEFT_OPEN = re.compile(
    r"""["'`]? ?(?:[/?]|(?:only )?(?:if|when|unless|or|in part|partly|partially)\b)"""
)
# A heading or "met with", unless it's a verdict.
_GOES_ON = re.compile(r"""["'`]? ?(?::|with\b)""")
_CLAUSE_END = re.compile(
    r"""["'`)\] ]*(?:[,;.!(|}\n\u2013\u2014\u2705\u274c]|- |$|(?:because|since|and|but)\b)"""
)

_OUR_LABEL = re.compile(r"\b(?:un)?met\b")
_LAST_LABEL = re.compile(
    r"""\b(?P<denied>(?:not|never) (?:\w+ly |been )?)?(?P<label>met|unmet)["'`) ]*(?=[.!;\n]|$)"""
)
_ENDS_IN_A_VERB = re.compile(r"\b(?:is|are|was|were|be|has|have|had|they|we)(?: \w+ly)?$")

_SECOND_THOUGHT = re.compile(
    r"""(?:^|[.!?(])\ ?(?:(?:but|oh|no|hmm+|sorry|please)\W{1,3})?
        (?:(?:wait|correction)(?!\ \w)|oops|hold\ on|let\ me\ (?:reconsider|rethink)
            |on\ (?:second\ thought|reflection)
            |(?:actually|wait),?\ no\b(?!\ \w)
            |(?:scratch|ignore|disregard)\ (?:that|the\ (?:above|json|previous)|my))
    | (?:\A\W{0,20}|\b(?:actually|no|sorry|hmm+)\W{1,3})(?:that|this)(?:\ is|\ was|'s)
        \ (?:wrong|incorrect|not\ (?:right|correct)|a\ mistake)
    | \b(?:my\ (?:\w+\ )?answer|verdict|the\ json|the\ above)(?:\ above)?(?::|\ is|\ was)
        \ (?:wrong|incorrect|a\ mistake|unclear|uncertain|undecided|met/unmet)
    | \bi\ (?:was\ (?:wrong|mistaken)|made\ (?:a\ mistake|an\ error)|misread|retract
        |take\ (?:that|it)\ back|changed?\ my\ mind|ca(?:n|n\ |\ )not\ decide)""",
    re.VERBOSE | re.MULTILINE,
)


class _Claim(NamedTuple):
    """That the criterion called `name`, or one left unnamed, is (or isn't) what is `said`."""

    name: str | None
    said: str
    is_denied: bool

    def agrees(self, criterion: Criterion, label: str) -> bool | None:
        """None if it says nothing that is on the criterion's scale."""
        meant = label_of(self.said, criterion)
        if meant is None and not criterion.levels:
            meant = yes_or_no(self.said)
        return None if meant is None else (meant == label) != self.is_denied


def disputed(found: Found, chosen: Mapping[str, Chosen], judged: Judged) -> set[str]:
    """The answers that the prose doesn't keep to, by the names that the judge knows them by."""
    if not found.prose:
        return set()
    afterword = _plain(found.afterword)
    names = _taken_back(afterword, chosen, judged) | _changed(afterword, chosen, judged)
    for claim in set(_claims(_plain(found.prose), chosen, judged)):
        # One with no name may be about any of the criteria, or be a total. It need fit only one.
        about = [claim.name] if claim.name else list(chosen)
        fits = {claim.agrees(*chosen[name]) for name in about}
        if False in fits and True not in fits:
            names.update(about)
    return names


def _taken_back(afterword: str, chosen: Mapping[str, Chosen], judged: Judged) -> set[str]:
    """Second thoughts void each answer that isn't given again after them."""
    *earlier, rest = _SECOND_THOUGHT.split(afterword)
    if not earlier:
        return set()
    names = set(chosen)
    only = next(iter(names)) if len(names) == 1 else None
    for claim in _claims(rest, chosen, judged):
        if (name := claim.name or only) is not None and claim.agrees(*chosen[name]):
            names.discard(name)
    return names


def _changed(afterword: str, chosen: Mapping[str, Chosen], judged: Judged) -> set[str]:
    """After the answer, the other label counts in more ways, as in "Changing to unmet"."""
    names: set[str] = set()
    for mention in islice(_LAST_LABEL.finditer(afterword), _MAX_CLAIMS):
        lead = _OUR_LABEL.split(_lead(mention))[-1]
        words = words_of(lead)
        if _SUPPOSED.search(words) or _DOUBTED.search(words) or words == "or":
            continue
        if _is_quoted(lead, mention, judged):
            continue
        about = [name for name in chosen if name and _is_named(name, words)]
        # With a subject of its own, as in "her needs were unmet", it is for `_claim` to tell.
        if len(chosen) == 1 and not _ENDS_IN_A_VERB.search(words):
            about = list(chosen)
        claim = _Claim(None, mention["label"], bool(mention["denied"]))
        names.update(name for name in about if claim.agrees(*chosen[name]) is False)
    return names


def _is_named(name: str, words: str) -> bool:
    """By its id, or as "criterion 2" if the id ends in that number."""
    numbers = (f"criterion {number}" for number in re.findall(r"\d+$", name))
    return any(f" {spelling} " in f" {words} " for spelling in (words_of(name), *numbers))


def _plain(prose: str) -> str:
    text = prose.casefold()
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    return text


def _claims(prose: str, chosen: Mapping[str, Chosen], judged: Judged) -> Iterator[_Claim]:
    names = {words_of(name): name for name in chosen if name}
    levels = frozenset(level for criterion, _ in chosen.values() for level in criterion.scale)
    count = 0
    for mention in _mentions(levels).finditer(prose):
        lead = _lead(mention)
        if claim := _claim(lead, mention, names):
            if (count := count + 1) > _MAX_CLAIMS:
                raise Unreadable(REPEATS)
            if not _is_quoted(lead, mention, judged):
                yield claim


def _lead(mention: re.Match[str]) -> str:
    """The clause of a mention, up to it."""
    start = mention.start()
    return _CLAUSE_START.split(mention.string[max(0, start - _LONGEST_LEAD) : start])[-1]


def _is_quoted(lead: str, mention: re.Match[str], judged: Judged) -> bool:
    quoted = _QUOTATION.match(lead)
    return quoted is not None and judged.holds_words(f"{quoted[1]} {mention[0]}")


@lru_cache(maxsize=256)
def _mentions(levels: frozenset[str]) -> re.Pattern[str]:
    labels = {*_OUR_LABELS, *_OTHER_LABELS, *(_plain(level).strip() for level in levels)} - {""}
    longest_first = sorted(labels, key=len, reverse=True)
    return re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, longest_first))})(?!\w|\.\d)")


def _claim(lead: str, mention: re.Match[str], names: Mapping[str, str]) -> _Claim | None:
    """The claim that a mention of a label makes, if any. `lead` is its clause up to there."""
    said, clause = mention[0], words_of(_ASIDE.sub(" ", lead))
    if _LEFT_OPEN.match(mention.string, mention.end()) or _SUPPOSED.search(clause):
        return None
    name, subject, links = _subject(clause.split(), names)
    is_linked = bool(links) or not lead.rstrip()[-1:].isalnum()
    is_last = bool(_CLAUSE_END.match(mention.string, mention.end()))
    is_verdict = bool(name or _VERDICT.fullmatch(subject))
    if _GOES_ON.match(mention.string, mention.end()) and not is_verdict:
        return None
    if said in _OUR_LABELS:
        is_claim = (is_verdict or _PRONOUN.fullmatch(subject)) and (
            is_last or (subject and is_linked)
        )
    else:
        is_change = subject in ("it", "this", "that") and not {"should", "to"}.isdisjoint(links)
        is_claim = (is_verdict or is_change) and is_last and is_linked and "overall" not in clause
    denials = {"not", "never", *(("partly", "partially") if said == "met" else ())}
    is_denied = denials.isdisjoint(links) == bool(_DOUBTED.search(clause))
    return _Claim(name, said, is_denied) if is_claim else None


def _subject(words: list[str], names: Mapping[str, str]) -> tuple[str | None, str, list[str]]:
    """The criterion that a clause is about, its subject's last word, and the words after that."""
    end = len(words)
    while end and _LINK.fullmatch(words[end - 1]) and words[end - 1] not in names:
        end -= 1
    subject = words[end - 1] if end else ""
    before = words[: end - 1 if subject == "verdict" else end][-_LONGEST_ID:]
    endings = (" ".join(before[start:]) for start in range(len(before)))
    return (
        next((names[ending] for ending in endings if ending in names), None),
        subject,
        words[end:],
    )
