"""What `audit` does without labels."""

from rubricjudge.audit.swap.conclusion import is_too_small
from rubricjudge.audit.swap.report import SwapAudit, blocks
from rubricjudge.audit.swap.results import Swap
from rubricjudge.cli.exits import Exit, gate, print_json, say
from rubricjudge.display.text import counted
from rubricjudge.model.errors import InputError
from rubricjudge.reports.terminal.audit import print_blocks


def validate_needs_no_labels(**flags: object) -> None:
    """`flags` are those that mean nothing without labels, by name."""
    for name, value in flags.items():
        if value is not None:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} needs labels; add --labels FILE, or remove it")


def finish_swap(audit: SwapAudit, *, as_json: bool, fail_under: float | None) -> Exit:
    """Print, and gate the judges in focus, or else all, on their macro-F1 with the baseline."""
    if fail_under is not None and not audit.swaps:
        raise InputError("--fail-under tests agreement; add another judge, or --labels FILE")
    if as_json:
        print_json(audit.model_dump(mode="json"))
    else:
        print_blocks(blocks(audit), audit.conclusion)
    for warning in audit.warnings:
        say(warning, "warning")
    if fail_under is None:
        return Exit.DONE
    say(f"with no labels, --fail-under tests only agreement with {audit.baseline}", "note")
    swaps = [swap for swap in audit.swaps if not audit.focus or swap.name in audit.focus]
    codes = {_gate(swap, audit.baseline, fail_under) for swap in swaps}
    # One sure failure settles it, whatever is unknown of the others.
    return Exit.BELOW_THRESHOLD if Exit.BELOW_THRESHOLD in codes else max(codes)


def _gate(swap: Swap, baseline: str, threshold: float) -> Exit:
    name = f"macro-F1 of {swap.name} with {baseline}"
    if swap.macro_f1_bounds is None:
        say(f"the {name} is undefined: {swap.agreement.undefined['macro_f1']}", "unsettled")
        return Exit.INCOMPLETE
    code = gate(name, swap.macro_f1_bounds, threshold)
    if code == Exit.DONE and is_too_small(swap):
        size = f"{counted(swap.agreement.compared, 'pair')} in {counted(swap.groups, 'group')}"
        say(f"{size} can't show that the {name} reaches {threshold:g}; grade more", "unsettled")
        return Exit.INCOMPLETE
    return code
