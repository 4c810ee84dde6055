import asyncio
import threading

import pytest

from rubricjudge.backends import loop


def test_a_job_that_was_being_started_at_ctrl_c_is_cancelled_too(monkeypatch):
    began, cancelled, submit = threading.Event(), threading.Event(), loop.submit

    async def job(_):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    def interrupted(coroutine):
        monkeypatch.undo()
        submit(coroutine)
        assert began.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        list(loop.blocking(loop.as_finished([1], job, 1)))
    assert cancelled.wait(60)
