"""How well a judge agrees with people."""

from rubricjudge.audit.agreement import audit
from rubricjudge.audit.alignment.align import align
from rubricjudge.audit.alignment.escalation import choose_cascade
from rubricjudge.audit.alignment.fitting import fit_judge
from rubricjudge.audit.corrected import corrected_scores
from rubricjudge.audit.labels.drawing import draw_for_labelling
from rubricjudge.audit.report import Audit
from rubricjudge.audit.sets.calibrate import calibrate, load_set
from rubricjudge.audit.swap.report import SwapAudit
from rubricjudge.formats.labels import load_labels
from rubricjudge.model.label import Label

__all__ = [
    "Audit",
    "Label",
    "SwapAudit",
    "align",
    "audit",
    "calibrate",
    "choose_cascade",
    "corrected_scores",
    "draw_for_labelling",
    "fit_judge",
    "load_labels",
    "load_set",
]
