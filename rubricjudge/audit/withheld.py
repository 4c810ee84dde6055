"""An audit of a set whose examples are not to be shown."""

from rubricjudge.audit.report import Audit
from rubricjudge.audit.results import JudgeAudit
from rubricjudge.audit.wording import quoted

_WITHHELD = "(withheld)"


def without_examples(audit: Audit) -> Audit:
    """Disagreements quote the examples, and so may a criterion's text."""
    conclusion = audit.conclusion
    for judge in audit.judges:
        conclusion = _unnamed(conclusion, judge)
    judges = [_without_examples(judge) for judge in audit.judges]
    return audit.model_copy(update={"judges": judges, "conclusion": conclusion, "tasks": []})


def _without_examples(judge: JudgeAudit) -> JudgeAudit:
    concerns = [
        each.model_copy(update={"name": _WITHHELD}) if each.kind == "criterion" else each
        for each in judge.concerns
    ]
    changes = {"concerns": concerns, "conclusion": _unnamed(judge.conclusion, judge)}
    return judge.model_copy(update={"disagreements": [], "by_criterion": [], **changes})


def _unnamed(text: str, judge: JudgeAudit) -> str:
    for each in judge.concerns:
        if each.kind == "criterion":
            text = text.replace(quoted(each.name), quoted(_WITHHELD))
    return text
