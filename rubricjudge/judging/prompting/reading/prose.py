"""Finds where the words around an answer contradict it or take it back. They never give one."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rubricjudge.backends.calls import Unreadable
from rubricjudge.judging.prompting.reading.answers import Found
from rubricjudge.judging.prompting.reading.judged import Judged, words_of
from rubricjudge.judging.prompting.reading.names import label_of, yes_or_no
from rubricjudge.model.criterion import Criterion

Chosen = tuple[Criterion, str]  # a criterion, and the label that the answer gave it

# Each claim is held against every answer, so a judge in a loop must not make thousands.
_MAX_CLAIMS = 2000
_LEAD = 120  # characters
_LONGEST_ID = 6  # words

_MARKDOWN = re.compile(r"```\w*|[*#]+|</\w+>")
# Other ways to say "it is met" and "it is unmet". The first group is there if it is unmet.
_PARAPHRASES = (
    re.compile(
        r"\b(?:(?:(does not|doesn't|fails to) (?:\w+ly )?(?:meet|satisfy))|meets|satisfies|(fails))"
        r" (?:the|this) (?:criterion|requirement)\b"
    ),
    re.compile(
        r"(?:^|(?<=[.!?] ))(?:(?:actually|so|no|wait|sorry|therefore|hence|thus)\W{1,3}){0,3}"
        r"[\"'`]?(un|not )?met[\"'`]?(?=[.!]|$)",
        re.MULTILINE,
    ),
)
# A linking word or sign, and the rest of its clause if that is short enough to be a label.
_CLAIM = re.compile(
    r"""(?P<link>[:=|\u2192\u2013\u2014]|->|\ -\ |(?<=verdict)[\n>]|'s\b
        |\b(?:(?:should|must)\ (?:\w+\ )?(?:be|been)|is|are|was|has|remains|to|as)(?:n't)?\b)
    (?=[\s"'`(\[:\u2705\u274c]{0,8}(?P<said>[^\n]{1,40}?)["'`)\]\ ]{0,4}
        (?:[,;:!(|}\n\u2014]|\.(?!\d)|$|\ [-\u2013]\ |\ (?:because|since|as|and|but|here|instead
            |after\ all|given|due|in\ this|by\ th(?:e|is)\ response)\b))""",
    re.VERBOSE,
)
_CLAUSE_START = re.compile(r"[.!?;]\s|\n|\b(?:but|so|therefore|thus|hence|however)\b")
_NOT_ASSERTED = re.compile(
    r"\b(?:if|whether|unless|when|(?<!i )would|could|might)\b"
    r"|\b(?<!i )(?:says|said|claims|states|asserts|announces|declares|insists)"
    r"(?: (?:that|the|this|its|own|final))* \w+$"
)
_DENIED = re.compile(r"\b(?:not|t|cannot) (?:think|believe|say)(?: that)?(?: the| this)? \w+$")
_QUOTATION = re.compile(r"""["`>]|(?<!\w)'""")
_VERDICT = re.compile(r"\b(?:verdict|judge?ment|decision|rating|correction|criteria met)$")
# After one of these, "true" or "good" is ordinary English, so only "met" and "unmet" count.
_VAGUE = re.compile(
    r"\b(?:criteri(?:on|a)|requirements?|answer|conclusion|result|status|it|this|that|both|all)"
    r"(?: \w+ly| one)?$"
)
_ENDS_IN_MET = re.compile(
    r"(?:(?:not|never|only|been|in fact|\w+ly|\w+fore|indeed) ){0,3}(?:un)?met"
)
_LESS_THAN_MET = re.compile(r"\b(?:not|never|unmet|partly|partially)\b")
_SECOND_THOUGHT = re.compile(
    r"""(?:^|[.!?(]\ ?)(?:(?:but|oh|no|hmm+|sorry|please)\W{1,3})?
        (?:wait(?!\ \w)|oops|correction|hold\ on|on\ (?:second\ thought|reflection)|actually,?\ no\W
            |(?:scratch|ignore|disregard)\ (?:that|the\ (?:above|json|previous)|my))
    | (?:\A\W{0,20}|\b(?:actually|no|sorry|hmm+)\W{1,3})(?:that|this)(?:\ is|\ was|'s)
        \ (?:wrong|incorrect|not\ (?:right|correct)|a\ mistake)
    | \b(?:my\ (?:\w+\ )?(?:verdict|answer)|the\ (?:verdict|json|above))(?:\ above)?\ (?:is|was)
        \ (?:wrong|incorrect|a\ mistake)
    | \bi\ (?:was\ (?:wrong|mistaken)|made\ (?:a\ mistake|an\ error)|misread|retract
        |take\ (?:that|it)\ back|changed?\ my\ mind)""",
    re.VERBOSE | re.MULTILINE,
)


class _Claim(NamedTuple):
    """That the criterion called `name`, or one left unnamed, is (or isn't) what is `said`."""

    name: str | None
    said: str
    is_explicit: bool
    is_denied: bool

    def agrees(self, criterion: Criterion, label: str) -> bool | None:
        """None if it says nothing that is on the criterion's scale."""
        meant = None
        if not criterion.levels and _ENDS_IN_MET.fullmatch(self.said):
            meant = "unmet" if _LESS_THAN_MET.search(self.said) else "met"
        elif self.is_explicit:
            is_binary = not criterion.levels
            meant = label_of(self.said, criterion) or (yes_or_no(self.said) if is_binary else None)
        return None if meant is None else (meant == label) != self.is_denied


def disputed(found: Found, chosen: Mapping[str, Chosen], judged: Judged) -> set[str]:
    """The answers that the prose doesn't keep to, by the names that the judge knows them by."""
    if not (prose := found.prose and _plain(found.prose)):
        return set()
    claims = set(_claims(prose, chosen, judged))
    names = {
        claim.name for claim in claims if claim.name and claim.agrees(*chosen[claim.name]) is False
    }
    for claim in (claim for claim in claims if claim.name is None):
        # It may be about any one of several criteria, or be a total, so it needs only one to fit.
        fits = {claim.agrees(*answer) for answer in chosen.values()}
        if False in fits and True not in fits:
            return set(chosen)
    return names | _taken_back(_plain(found.afterword), chosen, judged)


def _taken_back(afterword: str, chosen: Mapping[str, Chosen], judged: Judged) -> set[str]:
    """Second thoughts void each answer that isn't given again after them."""
    *earlier, rest = _SECOND_THOUGHT.split(afterword)
    if not earlier:
        return set()
    claims = set(_claims(rest, chosen, judged))
    if len(chosen) == 1 and any(claim.agrees(*next(iter(chosen.values()))) for claim in claims):
        return set()
    return set(chosen) - {c.name for c in claims if c.name and c.agrees(*chosen[c.name])}


def _plain(prose: str) -> str:
    text = _MARKDOWN.sub("", prose.casefold()).replace("_", " ")
    for curly, straight in ("\u2019'", "\u2018'", '\u201c"', '\u201d"'):
        text = text.replace(curly, straight)
    text = "\n".join(" ".join(words) for line in text.splitlines() if (words := line.split()))
    for paraphrase in _PARAPHRASES:
        text = paraphrase.sub(
            lambda found: f"it is {'unmet' if any(found.groups()) else 'met'}", text
        )
    return text


def _claims(prose: str, chosen: Mapping[str, Chosen], judged: Judged) -> Iterator[_Claim]:
    names = {words_of(name): name for name in chosen if name}
    count = 0
    for claim in _CLAIM.finditer(prose):
        link, said = claim["link"], claim["said"]
        lead = _CLAUSE_START.split(prose[max(0, claim.start() - _LEAD) : claim.start()])[-1]
        subject = words_of(lead)
        name = _name_at_end(subject.removesuffix(" verdict"), names)
        is_verdict = bool(name or _VERDICT.search(subject))
        if not (is_verdict or _VAGUE.search(subject)) or _NOT_ASSERTED.search(subject):
            continue
        if (count := count + 1) > _MAX_CLAIMS:
            raise Unreadable("the reply repeats itself; give exactly one JSON object")
        if _QUOTATION.search(lead) and judged.holds_words(f"{subject.split()[-1]} {link} {said}"):
            continue
        is_explicit = (is_verdict and "overall" not in subject) or link.startswith("should")
        is_denied = link.endswith("n't") != bool(_DENIED.search(subject))
        yield _Claim(name, said, is_explicit, is_denied)


def _name_at_end(subject: str, names: Mapping[str, str]) -> str | None:
    words = subject.split()[-_LONGEST_ID:]
    endings = (" ".join(words[start:]) for start in range(len(words)))
    return next((names[ending] for ending in endings if ending in names), None)
