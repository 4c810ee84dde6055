"""Judge LLM output against rubrics, with numbers you can defend."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rubricjudge.audit.ranking.leaderboard import rank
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
    from rubricjudge.reports.saving import save_report
    from rubricjudge.runs.caches.export import export_cache
    from rubricjudge.runs.caches.merge import merge_cache
    from rubricjudge.runs.comparison import compare
    from rubricjudge.runs.grading import dry_run, grade_batch
    from rubricjudge.runs.sampling import sample_tasks
    from rubricjudge.runs.show.grades import show
    from rubricjudge.scoring.summary import Summary
    from rubricjudge.scoring.tally import summarize
else:
    # Each name is imported at its first use, so that a program or a command loads what it needs.
    _MODULES = {
        "Criterion": "model.criterion",
        "Grade": "model.grade",
        "InputError": "model.errors",
        "Judge": "judging.judge",
        "Options": "judging.options",
        "RunStopped": "model.run",
        "Summary": "scoring.summary",
        "Task": "model.task",
        "Verdict": "model.verdict",
        "compare": "runs.comparison",
        "dry_run": "runs.grading",
        "export_cache": "runs.caches.export",
        "grade_batch": "runs.grading",
        "load_grades": "formats.grades",
        "load_rubric": "formats.rubrics",
        "load_tasks": "formats.tasks",
        "merge_cache": "runs.caches.merge",
        "rank": "audit.ranking.leaderboard",
        "sample_tasks": "runs.sampling",
        "save_grades": "formats.grades",
        "save_report": "reports.saving",
        "show": "runs.show.grades",
        "summarize": "scoring.tally",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]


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
    "export_cache",
    "grade_batch",
    "load_grades",
    "load_rubric",
    "load_tasks",
    "merge_cache",
    "rank",
    "sample_tasks",
    "save_grades",
    "save_report",
    "show",
    "summarize",
]
