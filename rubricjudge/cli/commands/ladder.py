"""`rubricjudge ladder`"""

from collections import Counter
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rubricjudge.cli.exits import Exit, gate, leave, print_json, say
from rubricjudge.cli.flags.agent import AgentFlags
from rubricjudge.cli.flags.common import FailUnder, Json, Model
from rubricjudge.cli.flags.groups import with_flag_groups
from rubricjudge.cli.flags.judge import JudgeFlags
from rubricjudge.display.text import counted, dollars, one_line
from rubricjudge.model.grade import can_pass
from rubricjudge.reports.terminal.ladder import print_ladders
from rubricjudge.sequences.engine import Run, Step
from rubricjudge.sequences.ladders.run import Rules, climb_all
from rubricjudge.sequences.ladders.summary import LadderSummary


class Feedback(str, Enum):
    pass_fail = "pass-fail"
    diagnosis = "diagnosis"
    criteria = "criteria"


@with_flag_groups
def ladder(
    files: Annotated[list[Path], Argument(metavar="FILES", help="Ladders, in YAML or JSON.")],
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="The run's folder. Default: under outputs/."),
    ] = None,
    revisions: Annotated[
        int, Option(min=0, metavar="N", help="Further attempts at a level that failed.")
    ] = 1,
    feedback: Annotated[
        Feedback, Option(help="How much the agent is told of a failure.")
    ] = Feedback.diagnosis,
    fresh: Annotated[
        bool, Option("--fresh", help="Empty the history and the folder at each level.")
    ] = False,
    acting: AgentFlags,
    model: Model = None,
    judging: JudgeFlags,
    by: Annotated[
        str | None,
        Option(metavar="FIELD", rich_help_panel="Result", help="Group by a metadata key or `id`."),
    ] = None,
    fail_under: FailUnder = None,
    as_json: Json = False,
) -> None:
    """Have an agent climb levels that build on each other. To resume, run it again.

    --fail-under takes one number, and gates on level completion.
    """
    agent, rules = acting.agent(), Rules(revisions, feedback.value, fresh)
    judge = judging.judge(model)
    summary, run = climb_all(files, agent, judge, rules, by, output, acting.parallel, _tell)
    if as_json:
        print_json(summary.model_dump(mode="json"))
    else:
        print_ladders(summary)
    say(_spending(run))
    say(f"The log, grades and summary are in {summary.output}.")
    ending = _explain_open(summary)
    if fail_under is not None:
        ending = gate("level completion", summary.level_completion.bounds, fail_under)
    leave(ending)


def _tell(step: Step) -> None:
    assert step.grade is not None
    outcome = {True: "passed", False: "failed", None: "open"}[step.grade.passed]
    outcome = outcome if can_pass(step.grade) else "nothing required applies"
    say(f"{one_line(step.grade.task.group or '')}, {step.name}: {outcome}")


def _spending(run: Run) -> str:
    spent = run.judge_state.spent + run.agent_state.spent
    reused = counted(run.agent_state.cache_hits, "answer")
    return (
        f"This run: {counted(spent.calls, 'call')}, {dollars(spent.cost)}; {reused} from the log."
    )


def _explain_open(summary: LadderSummary) -> Exit:
    faults = [climb.fault for climb in summary.climbs if climb.fault]
    for kind, count in Counter(fault.kind for fault in faults).items():
        fault = next(fault for fault in faults if fault.kind == kind)
        cure = "The same command" if fault.retryable else "Once that is mended, the run"
        cause = f"{counted(count, 'ladder')} left open: {fault.message.rstrip('.')}"
        say(f"{cause}. {cure} goes on from there.", "incomplete")
    return Exit.INCOMPLETE if faults else Exit.DONE
