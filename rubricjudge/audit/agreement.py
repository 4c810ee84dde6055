"""`audit`: how well judges agree with people. numpy is imported on first use."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import overload

from rubricjudge.audit.choices import focus_names
from rubricjudge.audit.labels.matching import read_judges
from rubricjudge.audit.labels.picked import set_aside
from rubricjudge.audit.labels.verdicts import Judged
from rubricjudge.audit.report import Audit
from rubricjudge.audit.swap.report import SwapAudit
from rubricjudge.formats.labels import load_labels
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label

LabelsSource = str | os.PathLike[str] | Iterable[Label]


@overload
def audit(
    judged: Judged,
    labels: LabelsSource,
    *,
    encoding: str | None = None,
    by: str | None = None,
    focus: str | Iterable[str] = (),
) -> Audit: ...
@overload
def audit(
    judged: Judged,
    labels: None = None,
    *,
    encoding: str | None = None,
    by: str | None = None,
    focus: str | Iterable[str] = (),
) -> SwapAudit: ...
def audit(
    judged: Judged,
    labels: LabelsSource | None = None,
    *,
    encoding: str | None = None,
    by: str | None = None,
    focus: str | Iterable[str] = (),
) -> Audit | SwapAudit:
    """Measure how well one or more judges agree with people's labels. No model is called.

    Args:
        judged: The judges' verdicts: one source, a list of sources, or a mapping of names to
            sources. A source is some `Grade`s, some `Label`s, or the path of a grades file, of
            CL-bench's graded file, or of a table like the labels.
        labels: People's labels, or the path of their table. Without them, the other judges are set
            against the first, and the result is a `SwapAudit`.
        encoding: Of the files that aren't UTF-8. The default is a guess, with a warning.
        by: A metadata key, `group` or `tag`, to give agreement and leniency for each value of.
            Default: `model` or `system`, if the tasks name several.
        focus: The name of each judge to detail and conclude on. The default is the best one.

    Returns:
        Each judge's agreement with the raters' majority, the raters' agreement with each other, a
        ranking if there are several judges, and a conclusion.

    Raises:
        InputError: If a source or a label can't be read, the two sides are about different
            responses, no label matches a verdict of one of the judges, or `by` or `focus` names
            nothing.

    Example:
        ```python
        from rubricjudge.audit import audit

        result = audit({"cheap": "cheap.jsonl", "strong": "strong.jsonl"}, "labels.csv")
        print(result.conclusion)
        print(result.judges[0].kappa, result.judges[0].ci95["kappa"])
        ```
    """
    if labels is None:
        from rubricjudge.audit.swap.findings import swap_audit

        return swap_audit(judged, encoding, by, focus_names(focus))
    return audit_of(focus, judged, given_labels(labels, encoding), encoding, by)


def given_labels(labels: LabelsSource, encoding: str | None = None) -> list[Label]:
    if isinstance(labels, str | os.PathLike):
        labels = load_labels(Path(labels), encoding=encoding)
    given = list(labels)
    if not given or not all(isinstance(label, Label) for label in given):
        raise InputError(f"labels should be a path or some Labels, not {brief(given)}")
    return given


def audit_of(
    focus: str | Iterable[str] | None,
    judged: Judged,
    labels: LabelsSource,
    encoding: str | None = None,
    by: str | None = None,
) -> Audit:
    """`audit`, concluding on the judges in `focus`, if any. The rest are for comparison."""
    from rubricjudge.audit.findings import findings

    given, left_out = set_aside(given_labels(labels))
    judges, catalog = read_judges(judged, given, encoding)
    joined = catalog.join(given)
    joined.warnings.extend(left_out)
    return findings(judges, catalog, joined, focus=focus_names(focus), by=by)
