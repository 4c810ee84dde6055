"""Fills the cache through a provider's half-price batch API, then grades from the cache.

Each round reads the whole input. It caches the answers that are back, and submits the questions
that are neither cached nor already in a batch. Then it waits. Questions that share a long
prefix take a round more: see `priming.py`.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from itertools import groupby, islice
from typing import Any, NamedTuple

from rubricjudge.backends import faults, replies
from rubricjudge.backends.batch.api import BatchFailed
from rubricjudge.backends.batch.routes import batch_api
from rubricjudge.backends.cache import CacheStore, open_cache
from rubricjudge.backends.calls import Failure, Reply, Request
from rubricjudge.backends.loop import Flow, submit
from rubricjudge.backends.providers import wording
from rubricjudge.backends.providers.retirement import warn_if_retiring
from rubricjudge.backends.records.packing import Sent
from rubricjudge.backends.records.pieces import Pieces
from rubricjudge.backends.records.tables import Note
from rubricjudge.backends.structured import FormatFallback
from rubricjudge.judging.build import Resources, build_chat_evaluator, build_grader, cached_samples
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.endpoint import base_url_of
from rubricjudge.judging.evaluators.cached import CachedEvaluator
from rubricjudge.judging.grader import Grader
from rubricjudge.judging.inputs import JudgeInput, VerdictResult
from rubricjudge.judging.scheduler import shared_contexts_together
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.run import RunState, RunStopped
from rubricjudge.model.task import Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Verdict
from rubricjudge.runs.batch.budget import BatchBudget
from rubricjudge.runs.batch.journal import Call, Journal
from rubricjudge.runs.batch.priming import Primer
from rubricjudge.runs.batch.retries import RetryState, RowReader
from rubricjudge.runs.batch.submitter import BatchSubmitter
from rubricjudge.runs.row_requests import BatchRequests
from rubricjudge.runs.spool import Spool

_MOST_TRIES = 3  # A round can take a day.
_UNTRIED = RetryState()
_NOT_SUBMITTED = Fault(
    kind="batch", message="it wasn't in any batch; run the same command again", retryable=True
)
_NO_TOOLS = Fault(
    kind="needs_tools",
    message="a batch takes only small, readable text files; run again without --batch for these",
    retryable=False,
)
_LEFT_RUNNING = "Batches go on running at the provider; the same command collects their answers."


class _Due(NamedTuple):
    """How many of a task's criteria, and how many samples, are still to be asked."""

    criteria: int
    samples: int


class BatchRun:
    """Making one validates the judge and sends nothing. `grader` is one built from `config`."""

    def __init__(
        self, config: JudgeConfig, grader: Grader, run_state: RunState, say: Callable[[str], None]
    ) -> None:
        _validate_batchable(config)
        if (cache := open_cache(config.cache)) is None:
            raise InputError("--batch keeps its batches and answers in the cache; drop --no-cache")
        self._config, self._grader, self._run_state, self._say = config, grader, run_state, say
        self._cache, self._endpoint = cache, config.endpoint()
        self._chat = build_chat_evaluator(config)
        self._samples = cached_samples(
            self._chat, self._chat.endpoint, cache, config.options.samples
        )
        self._api = batch_api(self._endpoint, base_url_of(self._endpoint))
        self._journal = Journal(cache.folder, self._note_other_run)
        self._submitter = BatchSubmitter(self._api, self._journal, say)
        self._reader = RowReader(self._chat.prompt, self._endpoint)
        self._primer = Primer(self._endpoint, self._api.cache_rule)
        self._requests = BatchRequests(cache, self._endpoint, run_state)
        self._format = FormatFallback(self._endpoint.model)
        limit = config.options.max_cost
        self._budget = BatchBudget(self._endpoint, limit, run_state) if limit else None
        self._tries = min(_MOST_TRIES, 1 + self._endpoint.retries)
        self._retries: dict[str, RetryState] = {}  # by cache key
        self._awaited: set[str] = set()  # the names of batches that haven't ended
        self._was_full = False  # whether the budget or the provider left rows out of this round
        self._has_waited_for_other = False

    def fill_cache(self, tasks: Spool[Task] | list[Task]) -> None:
        """Only the first round's cache hits are the run's. Later ones are answers it paid for."""
        order = shared_contexts_together(tasks) or range(len(tasks))
        try:
            self._round((tasks[at] for at in order), self._run_state)
            while self._awaited or (self._budget and self._budget.is_full):
                self._wait()
                self._primer.next_round(was_full=self._was_full)
                self._round((tasks[at] for at in order), RunState())
        except KeyboardInterrupt:
            self._say(_LEFT_RUNNING)
            raise
        finally:
            self._submitter.discard()
        self._run_state.failed += len(self._retries)

    def grade_all(self, tasks: Iterable[Task | Future[None]]) -> Flow[tuple[int, Grade]]:
        """After `fill_cache`, with no call: what the cache lacks is an error with its cause."""
        missing = self._run_state.stopped or _NOT_SUBMITTED
        store = _CacheThenFaults(self._cache, self._retries, missing)
        no_calls = RunState()
        no_calls.stop(missing)
        grader = build_grader(self._config, Resources(cache=lambda part: store))
        return grader.grade_all(tasks, no_calls)

    def row(self, request: Request) -> bytes:
        """For a dry run: the request as it would be submitted."""
        primes = self._primer.primes(request)
        return self._api.line("dry-run", request, self._format.mode, {}, primes)

    def _wait(self) -> None:
        try:
            self._submitter.wait(self._awaited)
        except BatchFailed as error:
            self._say(_LEFT_RUNNING)
            raise RunStopped(self._submitter.fault(error)) from None

    def _round(self, tasks: Iterable[Task], lookups: RunState) -> None:
        ended, self._awaited, self._was_full = self._awaited, set(), False
        if self._budget:
            self._budget.is_full = False
        with self._journal.held():
            for item in self._grader.shared_prefixes().look_ahead(tasks):
                assert isinstance(item, tuple)
                task, shared = item
                self._submit_missing(task, shared, lookups)
                if any(criterion.when for criterion in task.rubric):
                    # The first look may have read answers on conditions, which open more questions.
                    self._submit_missing(task, shared, RunState())
            self._dispatch()
        if self._primer.has_held_back and self._awaited:
            self._say("More requests will follow, once these have put their prefixes in the cache.")
        if self._budget:
            for name in ended:
                self._budget.close(name, ran=name not in self._submitter.withdrawn)
            if self._budget.is_full and self._awaited:
                self._say("--max-cost has no room for more until it is known what these cost.")

    def _submit_missing(self, task: Task, shared: tuple[int, ...], lookups: RunState) -> None:
        inputs, known = submit(self._grader.without_calls(task, lookups)).result()
        if lookups.stopped:
            self._run_state.stop(lookups.stopped)
        missing = self._grader.still_to_ask(inputs, known)
        inputs.reuse.shared = shared
        asked = [due for sample in self._samples if (due := self._due(sample, inputs, missing))]
        for due in asked:
            self._ask(inputs, due, len(asked))

    def _due(
        self, sample: CachedEvaluator, inputs: JudgeInput, missing: list[Criterion]
    ) -> dict[str, Criterion]:
        keyed = {sample.key(inputs, criterion): criterion for criterion in missing}
        return {k: c for k, c in keyed.items() if self._is_due(sample, inputs, k, c)}

    def _is_due(
        self, sample: CachedEvaluator, inputs: JudgeInput, key: str, criterion: Criterion
    ) -> bool:
        """Whether to submit a question, once any answer to it has been read."""
        if sample.lookup(inputs, criterion, self._run_state):
            return False
        if call := self._journal.call_about(key):
            if call.primed_in is not None and not self._primer.knows(call.id):
                self._primer.resume(call, self._fully_marked(inputs, call.criteria))
            if call.outcome is None:
                self._awaited.add(call.batch)
                return False
            if key in self._read_row(sample, inputs, call, call.outcome):
                return False
        no_tools = _NO_TOOLS if self._chat.uses_tools(inputs) else None
        if fault := no_tools or self._chat.cannot_ask(inputs, criterion):
            self._retries[key] = RetryState(fault, is_final=True)
        retry = self._retries.get(key, _UNTRIED)
        return not retry.is_final and retry.tries < self._tries

    def _read_row(
        self, sample: CachedEvaluator, inputs: JudgeInput, call: Call, outcome: Reply | Failure
    ) -> set[str]:
        """Cache a row's verdicts, even on criteria since removed, and return their keys."""
        inputs = replace(inputs, rubric=call.criteria)
        keys = {criterion.id: sample.key(inputs, criterion) for criterion in call.criteria}
        earlier = [self._retries.pop(key, _UNTRIED) for key in keys.values()]
        verdicts, retry = self._reader.read(outcome, inputs, call.criteria, earlier[0])
        if self._budget:
            self._budget.settle(call, outcome)
        self._primer.answered(call.id, outcome)
        sent = {id: self._requests.exchanges(key, call.id, outcome) for id, key in keys.items()}
        if isinstance(outcome, Reply):
            self._run_state.record(outcome.usage)
        elif self._falls_back(call, next(iter(sent.values())), outcome):
            retry = replace(retry, tries=earlier[0].tries, is_final=False)
        elif retry.fault and retry.fault.kind in faults.ENDS_RUN:
            self._run_state.stop(retry.fault)
        paid = outcome.usage if isinstance(outcome, Reply) else Usage()
        # A call's usage goes with its first verdict, so that sums count it once.
        unbilled = sum((each.usage for each in earlier), paid)
        asked = {criterion.id: criterion for criterion in call.criteria}
        for verdict in verdicts:
            result = VerdictResult(verdict, unbilled, sent[verdict.id])
            sample.store(inputs, asked.pop(verdict.id), result, self._run_state)
            unbilled = Usage()
        self._requests.forget(keys[verdict.id] for verdict in verdicts)
        for id in asked:
            if retry.fault:  # Kept for `show`, in case this is the last try.
                failed = VerdictResult(Verdict.of_fault(id, retry.fault), exchanges=sent[id])
                sample.store(inputs, asked[id], failed, self._run_state)
            self._retries[keys[id]], unbilled = replace(retry, usage=unbilled), Usage()
        self._run_state.answered += bool(verdicts)
        if self._run_state.stopped and self._run_state.stopped.kind == "cache":
            raise RunStopped(self._run_state.stopped)  # The journal keeps what was paid for.
        self._journal.forget_call(call)
        return {keys[verdict.id] for verdict in verdicts}

    def _falls_back(self, call: Call, exchanges: list[Sent], failure: Failure) -> bool:
        """Whether the row was rejected over something that we will now send in another way."""
        is_cured = bool(exchanges) and self._cure(exchanges[-1], failure)
        return is_cured or self._format.weaken(call.mode, failure)

    def _cure(self, sent: Sent, failure: Failure) -> bool:
        is_cured = self._api.fallbacks.cure((sent.messages, sent.params), failure)
        if is_cured and faults.complains(failure, wording.CACHING):
            self._primer.give_up()
        return is_cured

    def _ask(self, inputs: JudgeInput, questions: Mapping[str, Criterion], samples: int) -> None:
        """Criteria share a call only if they are to be asked in the same way."""

        def manner(key: str) -> RetryState:
            return replace(self._retries.get(key, _UNTRIED), usage=_UNTRIED.usage)

        due = _Due(len(questions), samples)
        for retry, alike in groupby(questions, manner):
            size = retry.size or self._chat.criteria_per_call
            while keys := list(islice(alike, size)):
                self._add_row(inputs, {key: questions[key] for key in keys}, retry, due)

    def _add_row(
        self, inputs: JudgeInput, questions: Mapping[str, Criterion], retry: RetryState, due: _Due
    ) -> None:
        submitter, criteria = self._submitter, list(questions.values())
        if not self._may_submit():
            self._was_full = True
            return
        request = self._request(inputs, criteria, due)
        if retry.unread:
            messages = replies.reask(request.messages, *retry.unread)
            request = replace(request, messages=messages, cache_points=())
        if self._primer.holds_back(request):
            return
        primes = self._primer.primes(request)
        line = self._api.line(submitter.next_id(), request, self._format.mode, retry.room, primes)
        if len(line) > self._api.most_bytes:
            fault = faults.fault("context_overflow", self._endpoint, "it is too big for any batch")
            self._retries.update(dict.fromkeys(questions, RetryState(fault, is_final=True)))
        elif submitter.has_room(line):
            call = Call(submitter.next_id(), submitter.name, criteria, self._format.mode)
            call = replace(call, primed_in=self._primer.round) if primes else call
            hour = primes and self._api.cache_rule.kind == "markers"
            if not self._budget or self._budget.admit(call, request, retry.room, for_an_hour=hour):
                self._primer.submitted(call.id, request)
                submitter.load(call, list(questions), line)
                self._requests.submitted(call.id, line, inputs)
                self._awaited.add(call.batch)
        else:
            self._dispatch()
            self._add_row(inputs, questions, retry, due)

    def _request(self, inputs: JudgeInput, criteria: list[Criterion], due: _Due) -> Request:
        """A task's only row marks the task's own prefix only if an earlier round wrote that."""
        request = self._fully_marked(inputs, criteria)
        if self._primer.has_written(request):
            return request
        inputs.reuse.criteria = due.criteria
        return self._chat.prompt.request(inputs, criteria, due.samples)

    def _fully_marked(self, inputs: JudgeInput, criteria: list[Criterion]) -> Request:
        """The request as it would be if all of the task's questions were still to be asked."""
        inputs.reuse.criteria = None
        return self._chat.prompt.request(inputs, criteria, len(self._samples))

    def _may_submit(self) -> bool:
        is_held_back = self._run_state.stopped or (self._budget and self._budget.is_full)
        return not is_held_back and self._submitter.takes_more(self._awaited)

    def _dispatch(self) -> None:
        name = self._submitter.name
        if self._run_state.stopped:
            self._journal.withdraw(name)
            self._submitter.discard()
            self._awaited.discard(name)
            return
        if name in self._awaited:
            warn_if_retiring(self._endpoint)
            self._primer.warn_if_live_is_cheaper()
        try:
            # A refused batch stays awaited, with nothing to wait for, so another round follows.
            self._was_full |= not self._submitter.dispatch(self._cure)
        except BatchFailed as error:
            self._run_state.stop(self._submitter.fault(error))
            self._awaited.discard(name)

    def _note_other_run(self) -> None:
        if not self._has_waited_for_other:
            self._say("Waiting for another run that is using this cache's batches.")
        self._has_waited_for_other = True


class _CacheThenFaults:
    """A `CacheStore` that gives an error verdict for whatever the real cache lacks."""

    def __init__(self, cache: CacheStore, retries: dict[str, RetryState], otherwise: Fault) -> None:
        self._cache, self._retries, self._otherwise = cache, retries, otherwise

    def get(self, key: str, run_state: RunState) -> dict[str, Any] | None:
        if entry := self._cache.get(key, run_state):
            return entry
        retry = self._retries.get(key, _UNTRIED)
        if retry.fault:  # An identical question mustn't count the same usage again.
            self._retries[key] = replace(retry, usage=Usage())
        verdict = {"status": "error", "error": retry.fault or self._otherwise}
        return {"verdict": verdict, "usage": retry.usage.model_dump()}

    def put(
        self, key: str, entry: dict[str, Any], model: str, run_state: RunState, pieces: Pieces
    ) -> None:
        self._cache.put(key, entry, model, run_state, pieces)

    def put_note(self, note: Note, model: str, run_state: RunState, pieces: Pieces) -> None:
        self._cache.put_note(note, model, run_state, pieces)

    def notes(self, key: str) -> dict[str, dict[str, Any]]:
        return self._cache.notes(key)


def _validate_batchable(config: JudgeConfig) -> None:
    if config.members or config.options.fit:
        raise InputError("--batch takes one model; batch each alone, which fills the same cache")
    if config.kind == "embedded":
        raise InputError("the embedded judge is free and has no --batch; give a --model")
    if config.kind == "function":
        raise InputError("a function has no batch API; grade with the judge's grade_many")
    if config.options.verdict_only:
        raise InputError("--verdict-only needs live calls; leave out it or --batch")
    if len(config.urls) > 1:
        raise InputError("--batch goes to one provider; give --base-url one address")
    if config.options.stop_early:
        raise InputError("--batch asks everything at once, so it can't --stop-early; keep one")
