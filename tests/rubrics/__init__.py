"""A fake writer, and grades made to order."""

import json
import re

from rubricjudge import Task, Verdict
from rubricjudge.scoring.rules import make_grade
from rubricjudge.testing import FakeReply

# What a sound reviewer says of the faulty criteria among those that test it.
KNOWN = {
    "Names the author and gives the price": ["compound", "Names the author", "Gives the price"],
    "Gives accurate dates": ["backwards", "Gives a wrong date"],
}


def proposed(text, kind="requirement", importance="essential", when=None):
    return {"text": text, "kind": kind, "importance": importance, "when": when}


def writer(criteria=(), reviews=None):
    """A script that drafts `criteria`, and reviews by `reviews`: a text's fault and rewording."""

    def script(request):
        if "Write the rubric." in request.text:
            return FakeReply(json.dumps({"criteria": list(criteria)}))
        if "Review its wording." in request.text:
            text = re.search(r"<reviewed_criterion-\w+>\n(.*)", request.text)[1]
            fault, *rewording = (KNOWN | (reviews or {})).get(text, ["none"])
            return FakeReply(json.dumps({"reason": "So.", "fault": fault, "rewording": rewording}))
        return None

    return script


as_a_writer = writer([proposed("Names apple")])


def graded(id, rubric, values, response=None, judge="j", **fields):
    """A value may be a `Verdict`'s fields."""
    task = Task(id=str(id), response=response or f"Answer {id}", rubric=rubric, **fields)
    verdicts = [
        Verdict(id=c.id, **value)
        if isinstance(value, dict)
        else Verdict.of_value(c.id, float(value))
        for c, value in zip(task.rubric, values, strict=True)
    ]
    return make_grade(task, verdicts, judge={"model": judge})


def found(check):
    return [(finding.kind, finding.criteria) for finding in check.findings]
