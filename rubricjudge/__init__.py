"""Judge LLM output against rubrics, with numbers you can defend."""

from typing import TYPE_CHECKING

from rubricjudge.formats.grades import load_grades, save_grades
from rubricjudge.formats.rubrics import load_rubric
from rubricjudge.formats.tasks import load_tasks
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.options import Options
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.run import RunStopped
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.comparison import compare
from rubricjudge.runs.grading import dry_run, grade_batch
from rubricjudge.runs.sampling import sample_tasks
from rubricjudge.runs.show.grades import show
from rubricjudge.scoring.summary import Summary
from rubricjudge.scoring.tally import summarize

if TYPE_CHECKING:
    from rubricjudge.audit.ranking.leaderboard import rank
else:

    def __getattr__(name: str) -> object:
        # `rank` needs the whole audit package, which most programs have no use for.
        if name != "rank":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from rubricjudge.audit.ranking.leaderboard import rank

        return rank

    def __dir__() -> list[str]:
        return [*globals(), "rank"]


__all__ = [
    "Criterion",
    "Grade",
    "InputError",
    "Judge",
    "Options",
    "RunStopped",
    "Summary",
    "Task",
    "Verdict",
    "compare",
    "dry_run",
    "grade_batch",
    "load_grades",
    "load_rubric",
    "load_tasks",
    "rank",
    "sample_tasks",
    "save_grades",
    "show",
    "summarize",
]
