"""Several models' responses under the same ids, as when runs of `generate` are joined."""

from collections.abc import Iterable
from typing import NamedTuple

from rubricjudge.model.grade import Grade
from rubricjudge.model.task import Task
from rubricjudge.scoring.grouping import group_names


class Member(NamedTuple):
    """What tells a response from the others in its file. `model` is blank if it names none."""

    id: str
    sample: int | None
    model: str

    @classmethod
    def of(cls, task: Task) -> "Member":
        return cls(task.id, task.sample, ", ".join(sorted(group_names(task, "model"))))

    def key(self, by_model: bool) -> tuple[str, int | None]:
        return own_id(self.id, self.model) if by_model else self.id, self.sample


def own_id(id: str, model: str) -> str:
    return f"{id} ({model})" if model else id


def share_ids(tasks: Iterable[Task]) -> bool:
    """Whether some id and sample is there under several models."""
    members = {member for member in map(Member.of, tasks) if member.model}
    return len({member[:2] for member in members}) < len(members)


def with_own_id(grade: Grade, group: str | None = None) -> Grade:
    """The responses to a task stay one cluster: its own group, or else `group`, or else its id."""
    task = grade.task
    group = next(each for each in (task.group, group, task.id) if each is not None)
    own = {"id": own_id(task.id, Member.of(task).model), "group": group}
    return grade.model_copy(update={"task": task.model_copy(update=own)})


def with_shared_id(task: Task) -> Task:
    """The task under the id that it had before `with_own_id`."""
    return task.model_copy(update={"id": task.id.removesuffix(own_id("", Member.of(task).model))})
