"""Grades for the pages' tests, and ways to read a page."""

from rubricjudge import Criterion, Task
from rubricjudge.model.usage import Usage
from rubricjudge.model.verdict import Evidence, Fault, Verdict
from rubricjudge.scoring.rules import make_grade

ODD = "</script><script>document.title=1</script><img src=x> \"' {{7*7}} &amp;"
DOWN = Fault(kind="timeout", message="no reply", retryable=True)
PHONE = {"width": 390, "height": 844}


def graded(id, values, rubric=("Is right", "Is kind"), cost=0.0, **fields):
    task = Task(id=id, rubric=rubric, **{"response": "Because.", **fields})
    verdicts = [
        Verdict.of_fault(each.id, DOWN) if value is None else Verdict.of_value(each.id, value)
        for each, value in zip(task.rubric, values, strict=True)
    ]
    return make_grade(task, verdicts, usage=Usage(calls=len(values), cost=cost))


def mixed():
    rubric = ["Is right", "Is kind", Criterion("Swears", weight=-1, tags=["tone"])]
    values = {"fine": (1, 1, 0), "rude": (1, 1, 1), "awful": (0, 0, 1), "lost": (0, None, 0)}
    return [
        graded(id, each, rubric, response=f"A {id} reply", metadata={"area": "ab"[place // 2]})
        for place, (id, each) in enumerate(values.items())
    ]


def rows(page, title):
    found = page.locator("section", has=page.locator("h2", has_text=title)).locator(
        "tbody tr:visible"
    )
    return [" ".join(text.split()) for text in found.all_inner_texts()]


def listed(page):
    return page.locator("#list bdi").all_inner_texts()


def quoting(response, quotes, rubric=None):
    """A grade in which each criterion, or penalty, holds on the evidence of its quote."""
    task = Task(id="t", response=response, rubric=rubric or [f"Says {each}" for each in quotes])
    verdicts = []
    for criterion, words in zip(task.rubric, quotes, strict=True):
        start = task.response.index(words)
        quote = Evidence(quote=words, start=start, end=start + len(words))
        verdicts.append(Verdict.of_value(criterion.id, 1, evidence=[quote]))
    return make_grade(task, verdicts)
