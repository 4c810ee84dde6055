"""From labelled tasks to an aligned judge: grade, try each method, choose, and report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

from rubricjudge.audit.alignment import conclusion, held_out, selection
from rubricjudge.audit.alignment.calibration import Calibration
from rubricjudge.audit.alignment.folds import FEWEST_PAIRS, Labelled, labelled_pairs
from rubricjudge.audit.alignment.methods import Method
from rubricjudge.audit.alignment.probing import Probing
from rubricjudge.audit.alignment.results import Alignment, Trial
from rubricjudge.audit.alignment.selection import Choice
from rubricjudge.audit.alignment.states import read_states
from rubricjudge.audit.alignment.teaching.teacher import Teacher, Teaching
from rubricjudge.audit.labels.join import join_labels, place_of
from rubricjudge.audit.labels.picked import without_picked
from rubricjudge.audit.labels.values import condition_id
from rubricjudge.display.text import counted
from rubricjudge.judging.build import build_grader
from rubricjudge.judging.config import NO_FIT_FOR_A_CASCADE, JudgeConfig
from rubricjudge.judging.fit import fingerprint
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.probe import probed_judge
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task
from rubricjudge.model.verdict import Verdict
from rubricjudge.runs.budgeted import Grading
from rubricjudge.scoring.rules import make_grade

# One is held out, and the rest must still be split to choose a method.
_FEWEST_GROUPS = 5


def aligned(
    tasks: Sequence[Task], labels: Sequence[Label], grading: Grading, teaching: Teaching
) -> Alignment:
    given = grading.config
    if given.kind == "cascade":
        raise InputError(NO_FIT_FOR_A_CASCADE.replace("fit its", "align its"))
    plain = given.changed(lambda part: part.with_options(fit=None, probe=None))
    unjudged, labels, warnings = _checked(tasks, labels, plain)
    tasks = _to_judge(unjudged, plain)
    with _for_learning(plain) as grading.config:
        teacher = teaching.teacher(grading)
        if not (methods := _methods(grading, tasks)):
            _validate_teachable(teacher, unjudged)
        every = labelled_pairs(grading.grade(grading.config, tasks), labels)
        pairs = _with_verdicts(every, warnings)
        methods += teacher.methods(pairs) if teacher else []
        choice, after, fold_of = selection.cross_validated(methods, pairs)
    warnings += teacher.warnings() if teacher else []
    given_verdicts = [*(p.verdict for p in every), *(teacher.failed if teacher else ())]
    both = selection.known_in_both(pairs, after)
    if not both:
        raise InputError("no held-out pair got a verdict; run `rubricjudge grade` to see why")
    if unknown := len(after) - len(both):
        warnings.append(f"the figures leave out {counted(unknown, 'pair')} with a tie or a failure")
    guess = held_out.guesses(pairs, fold_of)
    overall = held_out.held_out(both, after, guess)
    criteria = held_out.for_each_criterion(both, after, guess)
    penalties = held_out.faults([pair for pair in both if pair.criterion.weight < 0], after)
    # The held-out labels can veto a choice, but they change none of the figures.
    learnt = choice.kept if (overall.gap or 0) > 0 else None
    kept = choice.best if learnt else None
    notes = [*(learnt.notes if learnt else ()), *(teacher.notes if teacher else ())]
    notes += conclusion.more_labels(overall, len(pairs), _learning_curve(methods, choice, pairs))
    notes += [conclusion.AUDIT_AFRESH] if kept else []
    if plain != given:
        notes.append("The judge's earlier fit or probe was left out, and is no part of `before`.")
    return Alignment(
        judge=Judge.from_config(plain.with_options(**learnt.options) if learnt else plain),
        kept=kept,
        tried=_trials(choice),
        pairs=len(pairs),
        failures=sum(v.status == "error" for v in (*given_verdicts, *after.values())),
        overall=overall,
        by_criterion=criteria,
        penalties=penalties,
        notes=notes,
        warnings=[*warnings, *(conclusion.lost_faults(both, after) if kept else ())],
        conclusion=conclusion.conclusion(kept, choice.best, overall),
    )


def _checked(
    tasks: Sequence[Task], labels: Sequence[Label], config: JudgeConfig
) -> tuple[list[Labelled], list[Label], list[str]]:
    """The pairs and labels to learn from, and warnings. Too few are refused before any call."""
    labels, warnings = without_picked(labels, "what the judge learns")
    unasked = [
        make_grade(task, [Verdict(id=c.id, status="skipped") for c in task.rubric], judge={})
        for task in build_grader(config).gradable(tasks)
    ]
    joined = join_labels(unasked, labels)
    warnings += joined.warnings
    if strays := joined.unmatched:
        count, first = counted(len(strays), "label"), place_of(strays[0])
        warnings.append(f"left out {count} that matched no task or criterion (first: {first})")
    pairs = [pair for pair in labelled_pairs(unasked, labels) if not pair.criterion.check]
    labelled = {(*key[:2], key[2].removesuffix(condition_id(""))) for key in joined.votes}
    if others := len(labelled) - len(pairs):
        why = "code checks the criterion or raters say that it doesn't apply"
        warnings.append(f"left out {counted(others, 'pair')} with nothing to teach, as {why}")
    _validate_enough(pairs, "are labelled", "label more with  rubricjudge label GRADES")
    return pairs, labels, warnings


def _to_judge(pairs: Sequence[Labelled], config: JudgeConfig) -> list[Task]:
    """Each task with only its labelled criteria, unless the judge reads several in one call."""
    tasks, wanted = {pair.key[:2]: pair.task for pair in pairs}, {pair.key for pair in pairs}
    if any(leaf.criteria_per_call != 1 for leaf in config.leaves()):
        return list(tasks.values())
    return [
        task.model_copy(update={"rubric": tuple(c for c in task.rubric if (*key, c.id) in wanted)})
        for key, task in tasks.items()
    ]


def _validate_enough(pairs: Sequence[Labelled], that: str, cure: str) -> None:
    groups = len({pair.group for pair in pairs})
    if len(pairs) < FEWEST_PAIRS or groups < _FEWEST_GROUPS:
        raise InputError(
            f"aligning needs {FEWEST_PAIRS} pairs of a task and a criterion, on {_FEWEST_GROUPS} "
            f"tasks or groups, and only {len(pairs)} on {groups} {that}; {cure}"
        )
    if len({pair.is_met for pair in pairs} - {None}) < 2:
        raise InputError("the labels are all met or all unmet; a judge needs some of each to learn")


def _validate_teachable(teacher: Teacher | None, pairs: Sequence[Labelled]) -> None:
    """For a judge that only lessons could improve, so that no call is paid for in vain."""
    if why_not := teacher.why_pointless(pairs) if teacher else "lessons are turned off":
        raise InputError(
            f"there is nothing to try, so no call was made: {why_not}. To try a calibration, "
            "have the judge give probabilities, with --verdict-only or --samples 3"
        )


def _with_verdicts(every: Sequence[Labelled], warnings: list[str]) -> list[Labelled]:
    """The pairs that the model judged. A failure is no disagreement, so nothing learns from one."""
    judged = [pair for pair in every if not pair.criterion.check]
    pairs = [pair for pair in judged if pair.verdict.status in ("met", "unmet", "undecided")]
    failures = Counter(pair.verdict.error.message for pair in judged if pair.verdict.error)
    why = f" (most often: {failures.most_common(1)[0][0]})" if failures else ""
    if failures:
        warnings.append(
            f"left out {counted(failures.total(), 'pair')} that the judge failed on{why}"
        )
    if unasked := len(judged) - len(pairs) - failures.total():
        reasons = "as the response is empty or the criterion doesn't apply"
        warnings.append(
            f"left out {counted(unasked, 'pair')} that the judge isn't asked, {reasons}"
        )
    _validate_enough(pairs, f"got a verdict{why}", "mend that, or label more")
    return pairs


@contextmanager
def _for_learning(config: JudgeConfig) -> Iterator[JudgeConfig]:
    """A judge that gives every verdict, and has a cache, if only until the alignment ends."""
    with TemporaryDirectory(prefix="rubricjudge-", ignore_cleanup_errors=True) as folder:
        yield config.changed(
            lambda part: replace(part, cache=part.cache or folder).with_options(stop_early=False)
        )


def _methods(grading: Grading, tasks: Sequence[Task]) -> list[Method]:
    """Those that apply to this judge, cheapest first."""
    config = grading.config
    methods: list[Method] = []
    settings = build_grader(config).settings
    if config.gives_probabilities:
        methods.append(Calibration(fingerprint(settings)))
    if config.kind == "embedded" and not config.options.explain:
        methods.append(Probing(read_states(grading, tasks), probed_judge(settings)))
    return methods


def _trials(choice: Choice) -> list[Trial]:
    return [
        Trial(method=name, why_not=each)
        if isinstance(each, str)
        else Trial(method=name, gain=choice.gains[name])
        for name, each in choice.learnt.items()
    ]


def _learning_curve(
    methods: Sequence[Method], choice: Choice, pairs: Sequence[Labelled]
) -> tuple[str, float, float] | None:
    """For the most promising method, unless another try would make calls."""
    if not choice.gains or any(method.makes_calls for method in methods):
        return None
    name = choice.best or max(choice.gains, key=choice.gains.__getitem__)
    [method] = (each for each in methods if each.name == name)
    half = selection.gain_with_half(method, pairs)
    return None if half is None else (name, half, choice.gains[name])
