"""Improves a criterion's notes with GEPA, which has a model rewrite them from their mistakes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, ProposalFn
from gepa.core.result import GEPAResult

from rubricjudge.audit.alignment.folds import Labelled
from rubricjudge.audit.alignment.teaching.cases import Draft, disagrees, most_telling
from rubricjudge.audit.alignment.teaching.notes import MOST_CASES, write_notes
from rubricjudge.audit.alignment.teaching.trying import graded
from rubricjudge.backends.calls import CallFailed
from rubricjudge.runs.budgeted import Grading
from rubricjudge.runs.writer import Writer

# Notes that do well on a minibatch are then scored on all of these pairs.
_MOST_PAIRS = 32
_NOTES = "notes"  # the one text that GEPA changes: a note on each line


def improved(
    draft: Draft, pairs: Sequence[Labelled], grading: Grading, writer: Writer, rounds: int
) -> Draft:
    """The draft with the notes that score best on `pairs`. Raises as `write_notes` does."""
    pairs = most_telling(pairs)[:_MOST_PAIRS]
    adapter = _Adapter(draft, pairs, grading, writer)
    result: GEPAResult[Labelled, int] = optimize(
        seed_candidate={_NOTES: "\n".join(draft.notes)},
        trainset=pairs,
        adapter=adapter,
        custom_candidate_proposer=adapter.propose,
        reflection_minibatch_size=min(MOST_CASES, len(pairs)),
        stop_callbacks=lambda state: state.i + 1 >= rounds or adapter.error is not None,
        logger=_Quiet(),
        seed=0,  # The same questions on each run, so that the cache answers a second one.
    )
    # A call that failed needn't lose the better notes from the rounds before it.
    if adapter.error and not (result.best_idx and isinstance(adapter.error, CallFailed)):
        raise adapter.error
    return _with_notes(draft, result.candidates[result.best_idx])


class _Adapter:
    """A pair scores 1 if the judge agrees with the raters. Else the rarer its label, the less."""

    propose_new_texts: ProposalFn | None = None

    def __init__(
        self, draft: Draft, pairs: Sequence[Labelled], grading: Grading, writer: Writer
    ) -> None:
        self._draft, self._grading, self._writer = draft, grading, writer
        self._labels = Counter(pair.is_met for pair in pairs)
        self.error: Exception | None = None

    def evaluate(
        self, batch: list[Labelled], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Labelled, Labelled]:
        grades = graded(self._grading, batch, _with_notes(self._draft, candidate))
        now = [replace(p, verdict=g.verdicts[0]) for p, g in zip(batch, grades, strict=True)]
        # A failure is no disagreement: such a pair scores what it did before.
        scored = [
            p if p.verdict.value is not None else old for p, old in zip(now, batch, strict=True)
        ]
        return EvaluationBatch(now, list(map(self._score, scored)), now)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[Labelled, Labelled],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {_NOTES: [{"pair": p} for p in eval_batch.outputs if p.verdict.value is not None]}

    def propose(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        pairs = [record["pair"] for record in reflective_dataset[_NOTES]]
        if not any(map(disagrees, pairs)):
            return {}
        try:
            notes, shown = candidate[_NOTES].split("\n"), self._grading.config.options.show_prompt
            return {_NOTES: "\n".join(write_notes(self._writer, pairs, shown, notes))}
        except Exception as error:  # gepa would swallow it, and call again.
            self.error = error
            return {}

    def _score(self, pair: Labelled) -> float:
        return 1 - disagrees(pair) * min(self._labels.values()) / self._labels[pair.is_met]


class _Quiet:
    def log(self, message: str) -> None:
        """gepa's own logger prints."""


def _with_notes(draft: Draft, candidate: Mapping[str, str]) -> Draft:
    return replace(draft, notes=tuple(candidate[_NOTES].split("\n")))
