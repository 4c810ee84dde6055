from concurrent.futures import Future
from itertools import count, islice

from rubricjudge import Task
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
