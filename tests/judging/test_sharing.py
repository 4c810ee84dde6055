import asyncio
from concurrent.futures import Future
from itertools import count, islice

import pytest

from rubricjudge import InputError, Task
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.sharing import SharedPrefixes


def task(context, n=0):
    prompt = f"{context} rule.\n" * 1000 + f"Question {n}"
    return Task(prompt=prompt, response=f"{n}", rubric=["One"])


def look_ahead(tasks):
    return SharedPrefixes(lambda task: JudgeInput(task.response, task.prompt)).look_ahead(tasks)


def test_tasks_with_one_context_end_it_at_the_same_place():
    tasks = [task("A", 1), task("A", 12), task("A", 2), task("B"), task("C")]
    found = list(look_ahead(tasks))
    assert [each for each, _ in found] == tasks
    [(end,)] = {shared for _, shared in found[:3]}
    assert 7800 < end < 8050 and [shared for _, shared in found[3:]] == [(), ()]


def test_no_task_waits_for_one_that_has_not_arrived():
    pause = Future()
    first, second = islice(look_ahead(iter([task("A"), pause, None])), 2)
    assert (first, second) == ((task("A"), ()), pause)


def test_an_endless_input_is_read_only_a_little_ahead():
    numbers = count()
    next(look_ahead(task("A", n) for n in numbers))
    assert next(numbers) < 40


def test_tasks_before_a_bad_one_are_graded(fake):
    tasks = [*(task("A", n) for n in range(30)), {"prompt": "No response", "rubric": ["One"]}]
    grades = []
    with pytest.raises(InputError):
        grades.extend(fake.judge(concurrency=2).iter_grades(tasks))
    assert len(grades) >= 26  # Four may be under way when the bad one is read.


@pytest.mark.parametrize("is_async", [False, True])
def test_a_users_iterator_is_read_only_as_there_is_room(fake, is_async):
    numbers, judge = count(), fake.judge(concurrency=1)
    tasks = (task("A", n) for n in numbers)

    async def first():
        return await anext(judge.aiter_grades(tasks))

    assert asyncio.run(first()) if is_async else next(judge.iter_grades(tasks))
    assert next(numbers) < 10
