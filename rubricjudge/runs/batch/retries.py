"""What a batch keeps about a question between rounds. `backends/replies.py` judges its replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from rubricjudge.backends import faults, replies
from rubricjudge.backends.calls import Endpoint, Failure, Reply
from rubricjudge.backends.replies import Rejection
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.template import Prompt
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Fault, Verdict

_LEFT_OUT = Rejection("invalid_reply", "the reply left this criterion out")


@dataclass(frozen=True)
class RetryState:
    """Why a question has no verdict yet, and how to ask it in the next round."""

    fault: Fault | None = None
    tries: int = 0
    is_final: bool = False
    size: int | None = None  # the most criteria for its call
    room: Mapping[str, int] = field(default_factory=dict)  # a raised output limit
    unread: tuple[str, str] | None = None  # the last reply, and what was wrong with it
    usage: Usage = field(default_factory=Usage)  # paid so far; it goes with the verdict in the end


class RowReader:
    def __init__(self, prompt: Prompt, endpoint: Endpoint) -> None:
        self._prompt, self._endpoint = prompt, endpoint

    def read(
        self,
        outcome: Reply | Failure,
        inputs: JudgeInput,
        asked: Sequence[Criterion],
        before: RetryState,
    ) -> tuple[list[Verdict], RetryState]:
        """The verdicts in one row, and the new state of any criterion left without one."""
        sent = self._prompt.request(inputs, asked).messages
        reply = replies.check(outcome, sent, self._endpoint, had_room=bool(before.room))
        if isinstance(reply, Rejection):
            state = self._after(reply, before)
            if reply.kind == "truncated" and not reply.room and len(asked) > 1:
                # As in a live call: when more room didn't help, ask about half as many criteria.
                state = replace(state, is_final=False, size=(len(asked) + 1) // 2, unread=None)
            return [], state
        found = replies.read(reply.text, lambda text: self._prompt.read(text, inputs, asked))
        if isinstance(found, Rejection):
            return [], self._after(found, before)
        return found, replace(self._after(_LEFT_OUT, before), unread=None)

    def _after(self, rejection: Rejection, before: RetryState) -> RetryState:
        fault = faults.fault(rejection.kind, self._endpoint, rejection.detail)
        return replace(
            before,
            fault=fault,
            tries=before.tries + 1,
            is_final=not (fault.retryable or rejection.room),
            room=rejection.room or before.room,
            unread=rejection.unread or before.unread,
        )
