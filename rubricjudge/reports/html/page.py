"""Self-contained pages that load nothing and run only their own script.

A page NAME is `templates/NAME.html`, which extends `base.html`, with `NAME.css` and `NAME.js`.
Every page also has `base` and `texts` (see `texts.py`) in its style and script.
"""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from rubricjudge.reports.html.texts import Texts

_PAGES = Path(__file__).with_name("templates")


def render_page(
    name: str,
    *,
    data: object = None,
    texts: Texts | None = None,
    extra: Sequence[str] = (),
    **values: object,
) -> bytes:
    """`values` reach the template, which escapes them; `data` reaches the script as `DATA`.

    `texts` holds what the script draws with `readable`. `extra` names more `.css` and `.js` files
    in `templates`, which come after the page's own. All of a page's scripts share one scope.
    """
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    own = [f"{stem}.{suffix}" for stem in ("base", "texts", name) for suffix in ("css", "js")]
    style, script = (_joined([*own, *extra], suffix) for suffix in (".css", ".js"))
    embedded = _embedded({"data": data, "texts": texts.stored if texts else []})
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    environment = Environment(
        loader=FileSystemLoader(_PAGES), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(f"{name}.html").render(
        style=style, script=script, policy=policy, data=embedded, **values
    )
    return page.encode(errors="backslashreplace")


def _embedded(data: object) -> str:
    """JSON in ASCII, so that lone surrogates and line separators arrive as they were."""
    text = json.dumps(data, allow_nan=False, separators=(",", ":"))
    return text.replace("<", "\\u003c")  # so that no text can close the script that holds it


def _joined(names: Sequence[str], suffix: str) -> str:
    paths = (_PAGES / name for name in names if name.endswith(suffix))
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"
