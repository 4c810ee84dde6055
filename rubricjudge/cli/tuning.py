"""`rubricjudge audit --fit` and `--cascade`: from labels to a judge file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rubricjudge.audit.alignment import escalation, fitting
from rubricjudge.audit.alignment.folds import given_grades
from rubricjudge.audit.report import Audit
from rubricjudge.cli.exits import say
from rubricjudge.display.text import counted
from rubricjudge.judging.build import build_grader
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.judge_file import from_settings, read_judge_file, write_judge_file
from rubricjudge.judging.probe import has_probe
from rubricjudge.model.errors import InputError
from rubricjudge.model.grade import Grade
from rubricjudge.model.label import Label

# The audit to print, what joins it in --json, and the lines that follow it otherwise.
Tuned = tuple[Audit, dict[str, Any], list[str]]


def fit(judged: list[Path], labels: list[Label], path: Path) -> Tuned:
    if len(judged) != 1:
        raise InputError("--fit takes one grades file")
    grades = given_grades(judged[0])
    settings = grades[0].judge
    config = read_judge_file(path) if path.exists() else _config_behind(grades[0])
    if not has_probe(settings) and any(leaf.options.probe for leaf in config.leaves()):
        raise InputError(f"{path} holds a probe, and {judged[0]} isn't by it; name another file")
    if differing := _differences(config, settings):
        if path.exists() and "model" in differing:
            raise InputError(f"{path} holds another judge than {judged[0]}; name another file")
        _warn(differing, path, judged[0])
    found = fitting.fit_judge(grades, labels)
    write_judge_file(config.with_options(fit=found.fit), path)
    if "fit" in settings:
        say(
            f"{judged[0]} had a fit already, which flatters `as it is` if it saw these labels",
            "warning",
        )
    before, after = found.held_out.judges
    gains = {
        name: {"before": getattr(before, name), "after": getattr(after, name)}
        for name in ("macro_f1", "calibration_error")
    }
    figures = [
        f"{title} goes from {gain['before']:.3f} to {gain['after']:.3f}"
        for title, gain in zip(("macro-F1", "calibration error"), gains.values(), strict=True)
        if None not in gain.values()
    ]
    ties = counted(after.pairs - before.pairs, "tie")
    more = f" The second figures include {ties}, which the fit decides."
    lines = [
        f"On labels that it wasn't fitted on, {' and '.join(figures)}."
        + (more if after.pairs > before.pairs else ""),
        f"Wrote {path}, fitted on {found.pairs:,} pairs; use it with --judge {path}.",
    ]
    fields = {**found.fit.model_dump(), "pairs": found.pairs, "held_out": gains}
    return found.held_out, {"fit": fields}, lines


def cascade(judged: list[Path], labels: list[Label], path: Path, level: float) -> Tuned:
    if len(judged) != 2:
        raise InputError(
            "--cascade takes two grades files: the cheap judge's, then the strong one's"
        )
    first, second = map(given_grades, judged)
    found = escalation.choose_cascade(first, second, labels, max_disagreement=level)
    lines = [_routing(found)]
    if is_probed := any(has_probe(grades[0].judge) for grades in (first, second)):
        say("these figures hold only on other labels than the probe has learnt from", "warning")
    if found.confidence is None:
        lines.append(
            f"No confidence keeps disagreement under {level:.1%} on these labels, so {path} "
            "wasn't written; label more pairs, or allow more with --max-disagreement."
        )
    elif not all(_is_ours(grades[0].judge) for grades in (first, second)):
        lines.append(
            f"{path} wasn't written, as stored verdicts name no model to call; "
            f"grade with --escalate-to MODEL --confidence {found.confidence:g}."
        )
    elif is_probed and not path.exists():
        lines.append(
            f"{path} wasn't written, as grades don't hold a probe's weights; write it as "
            f'{{"cascade": [FIRST, SECOND], "confidence": {found.confidence:g}}}, from each '
            'judge\'s own file without its "format".'
        )
    else:
        config = _cascade_of(first[0], second[0], path, judged)
        write_judge_file(replace(config, confidence=found.confidence).resolved(), path)
        lines.append(f"Wrote {path}, with confidence {found.confidence:g}; use it with --judge.")
    return found.held_out, {"cascade": found.model_dump(exclude={"held_out"})}, lines


def _cascade_of(first: Grade, second: Grade, path: Path, sources: list[Path]) -> JudgeConfig:
    """The cascade that the file already holds, with all its settings, or a new one."""
    if path.exists():
        config = read_judge_file(path)
    else:
        members = (from_settings(first.judge), from_settings(second.judge))
        config = JudgeConfig(members=members, confidence=1).with_options(scoring=first.scoring)
    another = InputError(f"{path} holds another judge than this cascade; name another file")
    if config.confidence is None or len(config.members) != 2:
        raise another
    whole = config.resolved().options
    shown = {"show_prompt": whole.show_prompt, "examples": whole.examples}
    for member, grade, source in zip(config.members, (first, second), sources, strict=True):
        differing = _differences(member.with_options(**shown), grade.judge)
        if path.exists() and {"model", "probe_sha256"}.intersection(differing):
            raise another
        _warn(differing, path, source)
    return config


def _config_behind(grade: Grade) -> JudgeConfig:
    return from_settings(grade.judge).with_options(scoring=grade.scoring)


def _routing(found: escalation.Escalation) -> str:
    line = f"On labels held out, {found.passed_on:.1%} of verdicts are passed on"
    if found.kept_disagreement is not None:
        line += f", and {found.kept_disagreement:.1%} of those kept disagree with the labels"
    if found.saved is None or found.saved_per_1000 is None:
        return f"{line}. That spares {1 - found.passed_on:.1%} of the second judge's calls."
    money = f"${found.saved_per_1000:,.2f} for 1,000 verdicts"
    return f"{line}. That saves {found.saved:.1%} of the second judge's cost, {money}."


def _is_ours(settings: Mapping[str, Any]) -> bool:
    return "prompt_sha256" in settings or "members" in settings


def _differences(config: JudgeConfig, settings: Mapping[str, Any]) -> list[str]:
    """The names of a grade's judge settings that this config would give other values."""
    uncached = config.changed(lambda part: replace(part, cache=False)).with_options(fit=None)
    rebuilt = build_grader(uncached.resolved()).settings
    # These are recorded only where they were used, so their absence says something too.
    recorded = dict.fromkeys(("examples_sha256", "lessons_sha256", "probe_sha256")) | dict(settings)
    return [name for name in recorded if name != "fit" and rebuilt.get(name) != recorded[name]]


def _warn(differing: list[str], path: Path, source: Path) -> None:
    if differing:
        what = f"{path} differs in {', '.join(differing)} from the judge that made {source}"
        say(f"{what}; give it that judge's prompt and examples, or grade again", "warning")
