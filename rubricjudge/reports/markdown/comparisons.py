"""A comparison or a leaderboard as Markdown: the terminal's content, with the conclusion first."""

from rubricjudge.display.text import counted
from rubricjudge.reports.markdown.document import Document
from rubricjudge.scoring.comparison import results as paired
from rubricjudge.scoring.comparison.ranking import results as ranked

_GATE_WORDS = {"passed": "passed", "regression": "failed", "cant_tell": "unsettled"}
_MOST_COLUMNS = 8


def comparison_markdown(found: paired.Comparison, name: str) -> bytes:
    out = _opening("Comparison", name, found)
    if found.gate:
        out.paragraph(f"Regression gate {_GATE_WORDS[found.gate.outcome]}: {found.gate.reason}")
    for rows, has_header in paired.blocks(found):
        out.table(rows if has_header else [["", "Tasks", "Ids"], *rows], prose=not has_header)
    out.bullets(paired.notes(found), "note")
    return out.encode()


def leaderboard_markdown(board: ranked.Leaderboard, name: str) -> bytes:
    out = _opening("Leaderboard", name, board)
    out.table(ranked.run_rows(board), "run")
    out.bullets(ranked.notes(board), "note")
    if rows := ranked.category_rows(board):
        # A page scrolls down more easily than across.
        out.table(
            max(rows, ranked.transposed(rows), key=len) if len(rows[0]) > _MOST_COLUMNS else rows
        )
    return out.encode()


def _opening(title: str, name: str, result: paired.Comparison | ranked.Leaderboard) -> Document:
    out = Document()
    out.heading(f"{title}: {name}" if name else title, 2)
    out.paragraph(result.conclusion, bold=True)
    warnings = [f"Warning: {each}" for each in result.warnings]
    if result.errors:
        failed = counted(result.errors, "verdict")
        warnings.append(f"Incomplete: {failed} failed; rubricjudge score says why.")
    out.bullets(warnings, "warning")
    return out
