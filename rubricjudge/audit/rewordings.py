"""How well each wording of a criterion agrees with the same labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from rubricjudge.audit.figures import Figures
from rubricjudge.audit.labels.join import Catalog, Joined, Key
from rubricjudge.audit.labels.values import condition_id, squeezed
from rubricjudge.audit.labels.verdicts import Verdicts
from rubricjudge.audit.wording import listed
from rubricjudge.model.base import brief
from rubricjudge.model.criterion import in_full
from rubricjudge.scoring.comparison.paired import Gap, paired_figure


class Rewording(Figures):
    """One criterion under two wordings, on the labelled pairs that both judges settled.

    Agreement is the share of a pair's labels that the verdict equals, averaged over pairs. So it
    is on the exact level of a graded criterion, and pairs on which raters split still count.

    Attributes:
        criterion: The criterion's id.
        judges: The first judge that has it, and one that words it differently.
        texts: Their wordings. If each task has its own, these are the first task's.
        pairs: The number of pairs compared.
        before: The first judge's agreement.
        after: The other's.
        gap: `after` minus `before`. The interval is paired, and isn't corrected for the number of
            reworded criteria.
        ci95: The gap's 95% confidence interval, under `gap`.
        undefined: The reason for each figure that is None, by its name.
    """

    criterion: str
    judges: tuple[str, str]
    texts: tuple[str, str]
    pairs: int
    before: float | None
    after: float | None
    gap: float | None


def wordings_of(judge: Verdicts) -> dict[Key, str]:
    """All the words that the judge was given for each criterion, where its source has them."""
    texts = dict(judge.texts)
    for task in judge.tasks:
        for criterion in task.rubric:
            texts[task.id, task.sample, criterion.id] = in_full(criterion)
            if criterion.when:
                texts[task.id, task.sample, condition_id(criterion.id)] = criterion.when
    return texts


def rewordings(judges: Sequence[Verdicts], catalog: Catalog, joined: Joined) -> list[Rewording]:
    if len(judges) < 2:
        return []
    texts = [wordings_of(judge) for judge in judges]
    first: dict[Key, int] = {}
    changed: defaultdict[tuple[str, int, int], list[Key]] = defaultdict(list)
    for place, own in enumerate(texts):
        for key, text in own.items():
            earlier = first.setdefault(key, place)
            if _differ(texts[earlier][key], text, bool(judges[earlier].rows or judges[place].rows)):
                changed[key[2], earlier, place].append(key)
    return [
        _compared(
            judges[a], judges[b], (texts[a][keys[0]], texts[b][keys[0]]), keys, catalog, joined
        )
        for (_, a, b), keys in changed.items()
    ]


def _differ(first: str, second: str, has_table: bool) -> bool:
    """A table has only a criterion's text, without the lines that describe it."""
    shorter, longer = sorted((first.strip(), second.strip()), key=len)
    return squeezed(first) != squeezed(second) and not (
        has_table and longer.startswith(f"{shorter}\n")
    )


def _compared(
    old: Verdicts,
    new: Verdicts,
    texts: tuple[str, str],
    keys: Sequence[Key],
    catalog: Catalog,
    joined: Joined,
) -> Rewording:
    shares, gaps = [], []
    for key in keys:
        values = [each.answers[key].value for each in (old, new) if key in each.answers]
        if key in joined.votes and len(values) == 2 and None not in values:
            before, after = (fmean(v == value for _, v in joined.votes[key]) for value in values)
            shares.append((before, after))
            gaps.append(Gap(_group(key, catalog, joined), (after - before,) * 2))
    figure = paired_figure(gaps) if gaps else None
    why_not = "no labelled pair was settled under both wordings"
    return Rewording(
        criterion=keys[0][2],
        judges=(old.name, new.name),
        texts=texts,
        pairs=len(gaps),
        before=fmean(each[0] for each in shares) if gaps else None,
        after=fmean(each[1] for each in shares) if gaps else None,
        gap=figure.value if figure else None,
        ci95={"gap": figure.ci95 if figure else None},
        undefined={} if figure else dict.fromkeys(("before", "after", "gap"), why_not),
    )


def _group(key: Key, catalog: Catalog, joined: Joined) -> str:
    return catalog.entry(*key[:2]).group(joined.matched[key])


def rewording_warnings(found: Sequence[Rewording]) -> Iterator[str]:
    ids: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for each in found:
        ids[each.judges].append(brief(each.criterion))
    for (first, second), names in ids.items():
        yield (
            f"{first} and {second} word {listed(names)} differently. Criteria are matched by id, "
            "and the labels are taken to hold for both wordings; label again if a meaning changed"
        )
