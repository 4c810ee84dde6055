"""One run on a leaderboard, read a grade at a time."""

from rubricjudge.model.grade import Grade
from rubricjudge.model.task import Task
from rubricjudge.scoring.comparison.side import Run
from rubricjudge.scoring.grouping import group_names


class Entrant(Run):
    """A `Run` that can grow, since one file may hold the grades of many in any order.

    Attributes:
        name: What it is called. Its reader may change that once it knows the other runs' names.
        models: The models that answered, by the tasks' metadata.
        facets: Each id's group and metadata, to choose a category from.
    """

    def __init__(self, first: Grade, name: str, category: str | None) -> None:
        self.name, self._category = name, category
        self.models: set[str] = set()
        self.facets: dict[str, Task] = {}
        super().__init__([first], name, category)

    def add(self, grade: Grade) -> None:
        self._add(grade, grade.scoring.by if self._category is None else self._category)

    def _add(self, grade: Grade, by: str | None) -> None:
        super()._add(grade, by)
        task = grade.task
        self.models |= group_names(task, "model")
        if by is None and grade.id not in self.facets:
            self.facets[grade.id] = _NO_TEXT.model_copy(
                update={"group": task.group, "metadata": task.metadata}
            )


_NO_TEXT = Task.model_construct(rubric=())
