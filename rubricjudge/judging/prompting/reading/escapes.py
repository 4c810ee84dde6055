r"""Tells JSON's escapes from backslashes that are meant as they stand, such as LaTeX's `\times`."""

import re

from rubricjudge.judging.prompting.reading.judged import Judged

# Escapes that can only be JSON's don't match, but a doubled backslash does, to be stepped over.
_DOUBTFUL = re.compile(
    r"""\\(?:
        (?P<word>[nrt][a-z][^\W\d_]*)
        | (?P<escaped>[\\'])
        | (?=[bf][a-zA-Z])
        | (?!["/bfnrt]|u[0-9a-fA-F]{4})
    )""",
    re.VERBOSE,
)
# LaTeX's commands that start with n, r or t. "\ne.g." and "\ne)" start a line.
_LATEX = re.compile(
    r"""\\(?:
        n(?:abla|atural|e(?![.)])|eg|eq|earrow|ewcommand|ewline|exists|[gl]eq|mid|oindent|olimits
            |onumber|orm|ot|otin|parallel|subseteq|u)
        | r(?:angle|brace|brack|ceil|ef|floor|ho|ight|ight(?:arrow|left|harpoon)[a-z]*|m|times|vert)
        | t(?:ag|anh?|au|binom|ext(?:bf|color|it|normal|rm|s[cf]|style|tt|width)?|frac|herefore
            |heta|ilde|imes|iny|o|op|riangle[a-z]*)
    )(?![^\W\d_])""",
    re.VERBOSE,
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def with_valid_escapes(reply: str, judged: Judged) -> str:
    """The reply with each backslash doubled that isn't meant as an escape."""
    if "\\" not in reply:
        return reply

    def mended(escape: re.Match[str]) -> str:
        if escape["escaped"]:
            return "\\u0027" if escape["escaped"] == "'" else escape[0]
        return escape[0] if escape["word"] and not _is_command(escape, judged) else f"\\{escape[0]}"

    return _DOUBTFUL.sub(mended, reply)


def _is_command(escape: re.Match[str], judged: Judged) -> bool:
    r"""Whether `\nu` is a command, or a newline and "u". If the judged text has one, it is that."""
    word = escape["word"]
    is_latex = bool(_LATEX.match(escape.string, escape.start()))
    is_in_text = word in judged.commands
    if is_latex == is_in_text:
        return is_latex
    return _CONTROLS[word[0]] + word[1:] not in judged.line_starts
