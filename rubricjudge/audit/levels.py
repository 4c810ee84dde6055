"""Agreement on the exact level of graded criteria, where met or not sees only the top level."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from rubricjudge.audit.labels.join import Catalog, Joined, Key
from rubricjudge.audit.labels.values import squeezed
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.results import JudgeAudit, Slice
from rubricjudge.audit.wording import listed, quoted
from rubricjudge.scoring.figures import Mean

_FEWEST_PAIRS = 5
_HIGH, _LOW = 0.8, 0.5


def with_levels(found: JudgeAudit, judge: Verdicts, catalog: Catalog, joined: Joined) -> JudgeAudit:
    """Fill in `same_level`, overall and on each criterion and tag."""
    overall = Mean()
    by_text: defaultdict[str, list[float]] = defaultdict(list)
    by_tag: defaultdict[str, list[float]] = defaultdict(list)
    for key, share in _shares(judge, catalog, joined):
        entry = catalog.entry(*key[:2])
        overall.add(entry.group(joined.matched[key]), (share, share))
        by_text[squeezed(entry.criteria[key[2]].text)].append(share)
        for tag in set(map(squeezed, entry.criteria[key[2]].tags)):
            by_tag[tag].append(share)
    if not by_text or (figure := overall.figure()) is None:
        undefined = found.undefined | {"same_level": "no graded criterion was compared"}
        return found.model_copy(
            update={"undefined": undefined, "ci95": found.ci95 | {"same_level": None}}
        )
    return found.model_copy(
        update={
            "same_level": figure.value,
            "ci95": found.ci95 | {"same_level": figure.ci95},
            "by_criterion": [_with(each, by_text) for each in found.by_criterion],
            "by_tag": [_with(each, by_tag) for each in found.by_tag],
        }
    )


def _shares(judge: Verdicts, catalog: Catalog, joined: Joined) -> Iterator[tuple[Key, float]]:
    """For each settled pair of a graded criterion, the share of its labels that the verdict equals."""
    settled = {
        key: answer.value
        for key in joined.votes
        if (answer := judge.answers.get(key)) and answer.value is not None
    }
    criteria = {key: catalog.entry(*key[:2]).criteria[key[2]] for key in settled}
    # A table doesn't say which criteria have levels, but a value between 0 and 1 shows one that has.
    partial = {
        criteria[key].text
        for key, value in settled.items()
        if catalog.entry(*key[:2]).task is None
        if any(0 < each < 1 for each in (value, *(vote for _, vote in joined.votes[key])))
    }
    for key, value in settled.items():
        if criteria[key].levels or criteria[key].text in partial:
            yield key, fmean(vote == value for _, vote in joined.votes[key])


def _with(each: Slice, shares: dict[str, list[float]]) -> Slice:
    found = shares.get(each.name)
    return each.model_copy(update={"same_level": fmean(found)}) if found else each


def shared_graded(judge: JudgeAudit) -> list[Slice]:
    """The graded criteria that have pairs enough for a row of their own, worst first."""
    fewest = min(judge.groups, max(_FEWEST_PAIRS, judge.groups / 2))
    found = [x for x in judge.by_criterion if x.same_level is not None and x.pairs >= fewest]
    return sorted(found, key=lambda each: each.same_level or 0)


def level_warnings(judge: JudgeAudit) -> Iterator[str]:
    flattered = [
        f"{quoted(each.name)} ({each.same_level:.0%})"
        for each in shared_graded(judge)
        if each.pairs >= _FEWEST_PAIRS and each.accuracy >= _HIGH and (each.same_level or 0) < _LOW
    ]
    if flattered:
        yield (
            f"{judge.name} agrees on what reaches the top level, but seldom gives the labels' exact "
            f"level on {listed(flattered)}; the conclusion is only about the top level"
        )
