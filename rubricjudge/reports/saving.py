"""Write a result as a page, as Markdown or as JUnit XML."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rubricjudge.formats.writing import replacing
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade, MeanOf
from rubricjudge.reports.junit import grades_junit
from rubricjudge.reports.markdown.comparisons import comparison_markdown, leaderboard_markdown
from rubricjudge.reports.markdown.grades import grades_markdown
from rubricjudge.reports.stored import Subject, read_subject
from rubricjudge.runs.output import validate_not_an_input
from rubricjudge.scoring.comparison.ranking.results import Leaderboard
from rubricjudge.scoring.comparison.results import Comparison
from rubricjudge.scoring.gates import FailUnder
from rubricjudge.scoring.summary import Metric, Summary
from rubricjudge.scoring.tally import summarize

_FORMATS = {".html": ".html", ".htm": ".html", ".md": ".md", ".markdown": ".md", ".xml": ".xml"}

# By format, the arguments of `summarize` that a report on grades takes.
_TAKES = {".html": ("by",), ".md": ("by", "mean_of", "passing", "fail_under", "metric")}

# By format, what writes a subject in it.
_Writers = Mapping[str, Callable[[], bytes]]


def save_report(
    result: str | os.PathLike[str] | Iterable[Grade] | BaseModel,
    path: str | os.PathLike[str],
    *,
    by: str | None = None,
    name: str | None = None,
    mean_of: MeanOf | None = None,
    passing: str | None = None,
    fail_under: FailUnder | None = None,
    metric: Metric | None = None,
) -> None:
    """Write a report for people or for CI to read. It calls no model.

    Args:
        result: Grades; the result of `summarize`, `compare`, `rank`, `audit`, or a run of ladders
            or worlds; or the path of a grades file, of a run's folder, or of the `--json` that
            `compare`, `rank`, `audit`, `ladder` or `world` printed.
        path: Where to write it. The suffix chooses the format: `.html` for a page, of anything but
            a summary or a comparison; `.md` for Markdown, of grades, a summary, a comparison or a
            leaderboard; or `.xml` for JUnit XML, of grades.
        by: For grades in a page or in Markdown, a key to break them down by, as in `summarize`.
        name: What the report calls the result. By default it is the name of the file, if any.
        mean_of: What counts equally. This and the next three are for grades in Markdown, and mean
            what they do in `summarize`.
        passing: `pass@K` or `pass^K`.
        fail_under: Gates, which the report shows first. One that fails raises nothing.
        metric: The figure that the gates test.

    Returns:
        None.

    Raises:
        InputError: If the result can't be read or has no report in that format, the report doesn't
            take an argument, no task has the key `by` or what a gate aims at, or `path` can't be
            written. A file at `path` is then as it was.

    Example:
        ```python
        from rubricjudge import compare, load_grades, save_report

        save_report(load_grades("grades.jsonl"), "report.html", by="tag")
        save_report("grades.jsonl", "report.md", fail_under=0.8)
        save_report("grades.jsonl", "junit.xml")
        save_report(compare("before.jsonl", "after.jsonl"), "comparison.md")
        ```
    """
    path = Path(path)
    if (suffix := format_of(path)) is None:
        raise InputError(
            f"can't tell what to write to {path}; end it in .html, .md or .xml, or for a table of "
            "grades use save_grades"
        )
    if isinstance(result, str | os.PathLike):
        validate_not_an_input(path, Path(result))
    subject = _subject(result)
    subject = subject if name is None else subject._replace(name=name)
    asked = {
        "by": by,
        "mean_of": mean_of,
        "passing": passing,
        "fail_under": fail_under,
        "metric": metric,
    }
    validate_taken(asked, path, of_grades=not subject.summary)
    what, writers = (
        _summary_writers(subject) if subject.summary else _grades_writers(subject, asked)
    )
    if suffix not in writers:
        raise InputError(f"{what} has no {suffix} report; end {path} in {' or '.join(writers)}")
    report = writers[suffix]()
    with replacing(path) as file:
        file.write(report)


def format_of(path: Path) -> str | None:
    return _FORMATS.get(path.suffix.lower())


def taken_by(path: Path, *, of_grades: bool) -> Sequence[str]:
    """The arguments of `summarize` that mean something to this report."""
    return _TAKES.get(format_of(path) or "", ()) if of_grades else ()


def validate_taken(asked: Mapping[str, Any], path: Path, *, of_grades: bool) -> None:
    for key, value in asked.items():
        if value is not None and key not in taken_by(path, of_grades=of_grades):
            formats = " or ".join(suffix for suffix, keys in _TAKES.items() if key in keys)
            raise InputError(
                f"--{key.replace('_', '-')} is for a {formats} report on grades, and "
                f"{f'{path} is not one' if of_grades else 'this is a summary'}; remove it"
            )


def validate_destination(
    path: Path | None, formats: Sequence[str], inputs: Iterable[Path | None], flag: str = "-o"
) -> None:
    """For a command to refuse, before any work, a report that it couldn't or mustn't write."""
    if path is None:
        return
    if path.is_dir() or format_of(path) not in formats:
        raise InputError(
            f"{flag} takes a file whose name ends in {' or '.join(formats)}, not {path}"
        )
    for each in inputs:
        validate_not_an_input(path, each)


def _subject(result: Any) -> Subject:
    if isinstance(result, str | os.PathLike):
        return read_subject(Path(result))
    if isinstance(result, BaseModel) and not isinstance(result, Grade):
        return Subject(result)
    is_many = isinstance(result, Iterable) and not isinstance(result, Grade)
    grades = list(result) if is_many else [result]
    for each in grades:
        if not isinstance(each, Grade):
            raise InputError(f"expected grades, a result or a path, not {brief(each)}")
    if not grades:
        raise InputError("there are no grades to report on; grade at least one task")
    return Subject(grades=grades)


def _grades_writers(subject: Subject, asked: Mapping[str, Any]) -> tuple[str, _Writers]:
    from rubricjudge.reports.html.grades import grades_page

    grades, name, by = subject.grades, subject.name, asked["by"]
    return "a list of grades", {
        ".html": lambda: grades_page(grades, name or "grades", by),
        ".md": lambda: grades_markdown(summarize(grades, **asked), name, grades),
        ".xml": lambda: grades_junit(grades, name),
    }


def _summary_writers(subject: Subject) -> tuple[str, _Writers]:
    from rubricjudge.reports.html.leaderboard import leaderboard_page

    found, name = subject.summary, subject.name
    if isinstance(found, Summary):
        return "a summary", {".md": lambda: grades_markdown(found, name)}
    if isinstance(found, Comparison):
        return "a comparison", {".md": lambda: comparison_markdown(found, name)}
    if isinstance(found, Leaderboard):
        return "a leaderboard", {
            ".html": lambda: leaderboard_page(found, name or "leaderboard"),
            ".md": lambda: leaderboard_markdown(found, name),
        }
    what, page = _page_of(subject)
    return what, {".html": page}


def _page_of(subject: Subject) -> tuple[str, Callable[[], bytes]]:
    # Imported late, as these are slow to load.
    from rubricjudge.audit.report import Audit
    from rubricjudge.audit.swap.report import SwapAudit
    from rubricjudge.reports.html.audit import audit_page
    from rubricjudge.reports.html.ladder import ladder_page
    from rubricjudge.reports.html.swap import swap_page
    from rubricjudge.reports.html.world import world_page
    from rubricjudge.sequences.ladders.summary import LadderSummary
    from rubricjudge.sequences.worlds.results import WorldSummary

    found, name = subject.summary, subject.name
    if isinstance(found, Audit):
        return "an audit", lambda: audit_page(found, name or "audit", subject.labelled_set)
    if isinstance(found, SwapAudit):
        return "an audit", lambda: swap_page(found)
    if isinstance(found, LadderSummary):
        return "a run of ladders", lambda: ladder_page(found, name or "ladders", subject.grades)
    if isinstance(found, WorldSummary):
        return "a run of worlds", lambda: world_page(found, name or "worlds")
    raise InputError(
        f"there is no report of a {type(found).__name__}; give grades, or the result of summarize, "
        "compare, rank, audit, or a run of ladders or worlds"
    )
