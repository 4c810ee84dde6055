"""The two methods that learn lessons. Notes are tried on top of any examples that helped."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.methods import Learnt, Method
from rubricjudge.audit.alignment.selection import one_split
from rubricjudge.audit.alignment.teaching import trying
from rubricjudge.audit.alignment.teaching.cases import (
    LONGEST_EXAMPLE,
    Draft,
    disagrees,
    worked_examples,
)
from rubricjudge.audit.alignment.teaching.keeping import why_not_kept
from rubricjudge.audit.alignment.teaching.notes import write_notes
from rubricjudge.audit.alignment.teaching.progress import Progress, why_unteachable
from rubricjudge.audit.alignment.teaching.trying import OutOfMoney
from rubricjudge.audit.labels.join import Key
from rubricjudge.audit.wording import listed, quoted
from rubricjudge.backends.calls import CallFailed
from rubricjudge.backends.providers.prices import price_for
from rubricjudge.display.text import counted
from rubricjudge.judging.fit import plain_name
from rubricjudge.judging.judge import Judge
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.writer import Writer, writer_for

EXAMPLES, NOTES = "worked examples", "notes"
ROUNDS = 4

_OUT_OF_MONEY = (
    "--max-cost ran short while learning {step} for {criterion}, so no more was tried. What had "
    "helped by then is measured on the labels held out. Unless the cache is off, running again "
    "goes on from there"
)
_NO_LIMIT = "the model has a price and there is no limit: give --max-cost or --rounds"
_NO_GEPA = "the package gepa isn't installed; it needs Python 3.14 or older"
# Alone in its call, a criterion can do better with no lesson, and the saved judge would lose that.
_SEVERAL_A_CALL = (
    "lessons can't be measured with several criteria a call; give --criteria-per-call 1"
)
_HAS_ONE = "with a lesson already; delete it from the judge file to learn it again"


@dataclass(frozen=True)
class Teaching:
    """What the user chose: whether to learn lessons, who writes notes, and GEPA's rounds."""

    lessons: bool = True
    notes_model: Judge | str | None = None
    rounds: int | None = None

    def __post_init__(self) -> None:
        if self.rounds is not None and (type(self.rounds) is not int or self.rounds < 0):
            raise InputError(f"rounds should be a whole number from 0 up, not {brief(self.rounds)}")

    def teacher(self, grading: Grading) -> "Teacher | None":
        """None if no lessons are to be learnt. It makes no call."""
        kinds = {part.kind for part in grading.config.parts()}
        if self.lessons and kinds <= {"chat", "function", "panel"}:
            return Teacher(grading, self)
        if self.notes_model is not None or self.rounds is not None:
            raise InputError(
                "--notes-model and --rounds are for lessons, which are learnt only for chat "
                "models and their panels, and not with --no-lessons; leave them out"
            )
        return None


@dataclass(frozen=True)
class _Method:
    name: str
    makes_calls: bool
    learn: Callable[[Sequence[Labelled]], Learnt | str]


class Teacher:
    """Teaches one criterion at a time, the one with the most disagreements first.

    `notes` are for the report, whichever method is kept. `failed` has the verdicts that the judge
    failed to give while a draft was checked.
    """

    def __init__(self, grading: Grading, teaching: Teaching) -> None:
        self._grading, self._config = grading, grading.config
        if (writer := writer_for(self._config, teaching.notes_model)) is None:
            raise InputError("notes are written by one chat model; name one with --notes-model")
        self._writer = Writer(writer, grading)
        endpoints = [self._writer.endpoint, *(leaf.endpoint() for leaf in self._config.leaves())]
        costs_money = any(price and price.at_most(1, 1) for price in map(price_for, endpoints))
        lacks_limit = costs_money and not grading.budget and teaching.rounds is None
        self._why_no_search = _NO_LIMIT if lacks_limit else None if find_spec("gepa") else _NO_GEPA
        self._rounds = ROUNDS if teaching.rounds is None else teaching.rounds
        self._criteria: list[Progress] = []
        self._is_out_of_money = False
        self._warnings: list[str] = []
        self.notes: list[str] = []
        self.failed: list[Verdict] = []

    def why_pointless(self, unjudged: Sequence[Labelled]) -> str | None:
        """Why no lesson could be learnt from these labels, even by a judge that is always wrong."""
        wrong = [
            replace(pair, verdict=Verdict.of_value(pair.criterion.id, float(not pair.is_met)))
            for pair in unjudged
        ]
        teachable, why_not = self._teachable(wrong)
        return None if teachable else "; ".join(why_not)

    def methods(self, pairs: Sequence[Labelled]) -> list[Method]:
        """They learn once, in this order, from the first part of `one_split(pairs)`."""
        self._criteria, why_not = self._teachable(pairs)
        if not self._criteria:  # Then other methods needn't give up cross-validation for these.
            return [_Method(f"{EXAMPLES} and {NOTES}", False, lambda _: "; ".join(why_not))]
        self.notes += [f"{line[0].upper()}{line[1:]}." for line in why_not]
        return [_Method(EXAMPLES, True, self._examples), _Method(NOTES, True, self._notes)]

    def warnings(self) -> Iterator[str]:
        yield from self._warnings
        if self.failed and (error := self.failed[0].error):
            yield (
                f"the judge failed on {counted(len(self.failed), 'verdict')} while lessons were "
                f"tried, so one that helps may have been missed (first: {error.message})"
            )

    def _examples(self, pairs: Sequence[Labelled]) -> Learnt | str:
        return self._learnt(pairs, self._for_each(self._criteria, EXAMPLES, self._try_examples))

    def _notes(self, pairs: Sequence[Labelled]) -> Learnt | str:
        if self._is_out_of_money:
            return "not tried, as --max-cost ran short"
        if not (with_room := [each for each in self._criteria if each.has_room]):
            return "not tried, as too few disagreements are left"
        helped = self._for_each(with_room, NOTES, self._try_notes)
        with_notes = [each for each in with_room if each.first_notes and each.has_room]
        if with_notes and self._rounds and self._why_no_search:
            self.notes.append(f"Notes weren't improved with GEPA, as {self._why_no_search}.")
        elif self._rounds:
            helped += self._for_each(with_notes, "notes from GEPA", self._try_improved_notes)
        return self._learnt(pairs, helped)

    def _try_examples(self, progress: Progress) -> str | None:
        examples = worked_examples(progress.pairs)
        if not any(map(disagrees, examples)):
            short = f"responses of up to {LONGEST_EXAMPLE:,} characters with no files"
            return f"need a disagreement, and both labels, on {short}"
        return self._try(progress, Draft(examples), progress.pairs)

    def _try_notes(self, progress: Progress) -> str | None:
        learnt_from, checked_on = progress.halves()
        progress.first_notes = write_notes(
            self._writer, learnt_from, self._config.options.show_prompt
        )
        return self._try(progress, replace(progress.kept, notes=progress.first_notes), checked_on)

    def _try_improved_notes(self, progress: Progress) -> str | None:
        from rubricjudge.audit.alignment.teaching.search import improved

        learnt_from, checked_on = progress.halves()
        first = replace(progress.kept, notes=progress.first_notes)
        best = improved(first, learnt_from, self._grading, self._writer, self._rounds)
        if best == first:
            return f"were no better than the first after {counted(self._rounds, 'round')}"
        return self._try(progress, best, checked_on)

    def _try(self, progress: Progress, draft: Draft, pairs: Sequence[Labelled]) -> str | None:
        """Keep the draft if it helps on these pairs; else say why not."""
        grades = trying.graded(self._grading, pairs, draft)
        changes = progress.changes(pairs, [grade.verdicts[0] for grade in grades])
        self.failed += [each.after for each in changes if each.after.error]
        if not (why_not := why_not_kept(changes)):
            reserve = trying.reserve_for(self._grading, progress.held_out, draft, grades)
            others = [each.reserve for each in self._criteria if each is not progress]
            trying.validate_affordable(self._grading, trying.total([*others, reserve]))
            progress.keep(draft, changes, reserve)
        progress.record_trial(changes)
        return why_not

    def _for_each(
        self, criteria: Sequence[Progress], step: str, attempt: Callable[[Progress], str | None]
    ) -> int:
        """Take one step for each criterion while the money lasts, and count those it helped."""
        helped, others = [], []
        for progress in () if self._is_out_of_money else criteria:
            name, reserves = quoted(progress.name), [each.reserve for each in self._criteria]
            try:
                with trying.keeping_back(self._grading, trying.total(reserves)):
                    why_not = attempt(progress)
            except OutOfMoney:
                self._is_out_of_money = True
                self._warnings.append(_OUT_OF_MONEY.format(step=step, criterion=name))
                break
            except CallFailed as failure:
                self._warnings.append(f"no {step} could be written for {name}: {failure}")
                continue
            if why_not:
                others.append(f"{name} (they {why_not})")
            else:
                helped.append(name)
        self.notes += [f"While choosing, the {step} helped {listed(helped)}."] if helped else []
        self.notes += [f"The {step} weren't kept for {listed(others)}."] if others else []
        return len(helped)

    def _learnt(self, pairs: Sequence[Labelled], helped: int) -> Learnt | str:
        if not helped:
            if self._is_out_of_money:
                return "--max-cost ran short before they helped any criterion"
            return "they helped no criterion"
        options = self._config.options
        drafts = {each.name: each.kept for each in self._criteria if each.kept != Draft()}
        lessons = {name: draft.lesson(options.show_prompt) for name, draft in drafts.items()}
        trial = {pair.key: pair.verdict for pair in pairs}
        for progress in self._criteria:
            trial |= progress.trial

        def verdicts(others: Sequence[Labelled]) -> list[Verdict]:
            given: dict[Key, Verdict] = {}
            for name, own in _by_criterion(others).items():
                grades = trying.graded(self._grading, own, drafts[name]) if name in drafts else ()
                given |= {p.key: g.verdicts[0] for p, g in zip(own, grades, strict=False)}
            return [given.get(pair.key, pair.verdict) for pair in others]

        return Learnt({"lessons": options.lessons | lessons}, verdicts, trial)

    def _teachable(self, pairs: Sequence[Labelled]) -> tuple[list[Progress], list[str]]:
        """The criteria that can be taught, and why the others can't."""
        if any(leaf.criteria_per_call != 1 for leaf in self._config.leaves()):
            return [], [_SEVERAL_A_CALL]
        taught = set(map(plain_name, self._config.options.lessons))
        learnt_from, held_out = map(_by_criterion, one_split(pairs))
        found, others = [], defaultdict(list)
        for name, every in _by_criterion(pairs).items():
            decided = [p for p in learnt_from[name] if None not in (p.verdict.value, p.is_met)]
            if why_not := _HAS_ONE if name in taught else why_unteachable(decided, every):
                others[why_not].append(name)
            else:
                found.append(Progress(decided, held_out[name]))
        found.sort(key=lambda each: -sum(map(disagrees, each.pairs)))
        return found, list(_reasons(others))


def _by_criterion(pairs: Sequence[Labelled]) -> defaultdict[str, list[Labelled]]:
    found = defaultdict(list)
    for pair in pairs:
        found[pair.name].append(pair)
    return found


def _reasons(criteria: dict[str, list[str]]) -> Iterator[str]:
    for why_not, names in criteria.items():
        count = counted(len(names), "criterion", "criteria")
        yield f"nothing is learnt for {count} ({listed(list(map(quoted, names)))}) {why_not}"
