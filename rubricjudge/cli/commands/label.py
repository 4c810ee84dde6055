"""`rubricjudge label`"""

import shlex
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rubricjudge.audit.labels.drawing import draw
from rubricjudge.audit.labels.picked import Picked
from rubricjudge.audit.labels.sampling import Sample, for_people
from rubricjudge.cli.exits import say
from rubricjudge.cli.flags.common import Encoding
from rubricjudge.display.text import counted
from rubricjudge.formats.writing import replacing
from rubricjudge.reports.html.labelling import labelling_page
from rubricjudge.runs.output import validate_not_an_input

_WHERE = {"disagree": "the judges disagree", "unsure": "a judge is unsure"}


class Pick(str, Enum):
    random = "random"
    disagree = "disagree"
    unsure = "unsure"


def label(
    grades: Annotated[
        list[Path],
        Argument(metavar="GRADES...", help="A file that `grade` wrote, for each judge."),
    ],
    size: Annotated[
        int, Option("-n", min=1, metavar="N", help="Whole tasks to draw at random, or else pairs.")
    ] = 100,
    pick: Annotated[
        Pick | None,
        Option(help="What to draw. Default: random for one file, and disagree for several."),
    ] = None,
    output: Annotated[
        Path, Option("-o", "--output", metavar="PAGE", help="The page to write.")
    ] = Path("label.html"),
    seed: Annotated[
        int, Option(min=0, max=2**63, metavar="S", help="With one seed, a larger -n adds more.")
    ] = 0,
    encoding: Encoding = None,
) -> None:
    """Write a page on which people label a random sample, or the pairs that judges found hard."""
    for path in grades:
        validate_not_an_input(output, path)
    judged = grades if grades[1:] else grades[0]
    sample = draw(judged, size, pick.value if pick else None, seed, encoding)
    with replacing(output) as file:
        file.write(labelling_page(sample))
    files = [shlex.quote(str(path)) for path in grades]
    if isinstance(sample.draw, Picked):
        drawn = f"{sample.draw.size:,} of the {counted(sample.population, 'pair')}"
        where = f"where {_WHERE[sample.draw.pick]}, in {counted(len(sample.tasks), 'task')}"
        say(f"Wrote {output}: {drawn} {where}.")
        say("These are no random sample, so their labels can't correct a score.")
    else:
        _describe_random(sample, output)
    say("Open it in a browser, label, and save. Move the download here as labels.jsonl, then:")
    say(f"  rubricjudge audit {' '.join(files)} --labels labels.jsonl")
    if not isinstance(sample.draw, Picked):
        say(f"  rubricjudge score {files[0]} --labels labels.jsonl")


def _describe_random(sample: Sample, output: Path) -> None:
    questions = [len(for_people(task)) for task in sample.tasks]
    drawn = f"{len(sample.tasks):,} of {counted(sample.population, 'task')}"
    say(f"Wrote {output}: {drawn}, {counted(sum(questions), 'question')}.")
    if unasked := questions.count(0):
        say(f"The page leaves out {counted(unasked, 'drawn task')} with nothing to ask a person.")
