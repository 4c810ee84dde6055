"""Grades as JUnit XML, with a test case a task, in the form that Jenkins and GitLab read."""

from collections import Counter
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rubricjudge.display.text import one_line, plain, truncated
from rubricjudge.model.grade import Grade, can_pass, has_score
from rubricjudge.reports.shortfalls import EMPTY_ANSWER, Shortfall, score_words, shortfalls

_LONGEST_MESSAGE = 300
# XML forbids these two, besides the control characters and surrogates that `plain` escapes.
_NONCHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


def grades_junit(grades: Iterable[Grade], name: str) -> bytes:
    root = Element("testsuites", name="rubricjudge")
    suite = SubElement(root, "testsuite", name=one_line(name or "grades"))
    # Jenkins reads a class name's dots as packages.
    classname = f"rubricjudge.{one_line(name.partition('.')[0] or 'grades')}"
    seen: Counter[str] = Counter()
    for grade in grades:
        title = one_line(grade.task.name)
        seen[title] += 1
        # GitLab keeps only one test case of each name.
        unique = title if seen[title] == 1 else f"{title} ({seen[title]})"
        case = SubElement(suite, "testcase", classname=classname, name=unique)
        _add_outcome(case, grade)
        # Never users' text: in this element, `[[ATTACHMENT|path]]` makes a CI publish that file.
        SubElement(case, "system-out").text = score_words(grade)
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    for attribute, path in counts.items():
        root.attrib[attribute] = suite.attrib[attribute] = str(len(suite.findall(path)))
    suite.attrib["skipped"] = str(len(suite.findall("*/skipped")))
    indent(root)
    xml = tostring(root, encoding="unicode").translate(_NONCHARACTERS)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'.encode()


def _add_outcome(case: Element, grade: Grade) -> None:
    found = shortfalls(grade)
    if outcome := _outcome(grade, found):
        tag, kind, message = outcome
        message = truncated(one_line(message), _LONGEST_MESSAGE)
        # GitLab shows only the text, so it must stand alone.
        text = "\n\n".join(map(_described, found)) or message
        SubElement(case, tag, type=one_line(kind), message=message).text = text


def _outcome(grade: Grade, found: list[Shortfall]) -> tuple[str, str, str] | None:
    """The element, its type and its message. None for a pass.

    A task that a known verdict fails is a failure, as no other verdict could change that.
    """
    if grade.task.is_empty:
        return "failure", "empty_answer", EMPTY_ANSWER
    if grade.passed is False:
        failed = (each for each in found if each.is_known and each.is_required)
        return "failure", "unmet", "; ".join(f"{each.status}: {each.title}" for each in failed)
    if fault := next((verdict.error for verdict in grade.verdicts if verdict.error), None):
        return "error", fault.kind, fault.message
    if grade.passed:
        return None
    if can_pass(grade):
        return "error", "unsettled", "A required criterion has no verdict."
    if has_score(grade):
        why = f"No required criterion applies, so it can't pass or fail; {score_words(grade)}."
        return "skipped", "scored", why
    return "skipped", "not_applicable", "No criterion applies."


def _described(shortfall: Shortfall) -> str:
    heading = one_line(f"{shortfall.id} ({shortfall.status}): {shortfall.title}")
    return f"{heading}\n{plain(shortfall.reason)}".rstrip()
