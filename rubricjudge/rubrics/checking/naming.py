"""How a finding names its criteria, and the tasks that they belong to."""

from collections.abc import Iterable, Sequence

from rubricjudge.audit.wording import listed, shortened
from rubricjudge.judging.fit import criterion_name
from rubricjudge.model.base import brief
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.task import Task
from rubricjudge.rubrics.checking.results import Finding, Kind

_LONGEST = 100


def names(criteria: Iterable[Criterion], rubric: Sequence[Criterion]) -> str:
    """An opening that all the rubric shares, such as "The response says: ", is left out."""
    opening = f"{criterion_name(rubric[0]).partition(': ')[0]}: "
    is_shared = len(rubric) > 1 and all(criterion_name(x).startswith(opening) for x in rubric)

    def words(criterion: Criterion) -> str:
        text = criterion_name(criterion)
        return shortened(text.replace(opening, "... ", 1) if is_shared else text, _LONGEST)

    return listed([f'{each.id} "{words(each)}"' for each in criteria])


def place(tasks: Sequence[Task]) -> str:
    ids, groups = list(dict.fromkeys(task.id for task in tasks)), {task.group for task in tasks}
    if len(ids) == 1:
        return f"task {brief(ids[0])}"
    if len(groups) == 1 and tasks[0].group is not None:
        return f"group {brief(tasks[0].group)}"
    return f"tasks {listed([brief(id) for id in ids])}"


def finding(
    kind: Kind,
    criteria: Sequence[Criterion],
    tasks: Sequence[Task],
    seen: str,
    cure: str,
    rewording: Sequence[str] = (),
) -> Finding:
    """`tasks` are those that the criteria belong to, or none if all tasks share them."""
    seen = f"In {place(tasks)}: {seen}" if tasks else seen
    return Finding(
        kind=kind,
        criteria=[each.id for each in criteria],
        texts=[each.text for each in criteria],
        tasks=list(dict.fromkeys(task.id for task in tasks)),
        message=f"{seen} {cure}",
        cure=cure,
        rewording=list(rewording),
    )
