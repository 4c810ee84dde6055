"""Writes docs/api.md from the public names' signatures and docstrings. `make docs` runs it."""

import ast
import re
import textwrap
from collections import Counter

from tests import ROOT
from tests.public_definitions import DEFINITIONS, classes_given_by, decorators

PAGE = ROOT / "docs" / "api.md"
WIDTH = 100
OPENING = """\
# Python reference

Every public function, class and method, with its arguments, result and errors. To learn the
library, start with the [tutorial](tutorial.md). For commands, see the [reference](reference.md).

A type such as `RubricLike` is an alias, and the argument's text says what it takes. Where a class
is shown as a list of fields, give those as keyword arguments. The examples take names such as
`Judge` and `load_tasks` from `rubricjudge`.

<!-- `make docs` writes this page from the docstrings. Edit those, and run it again. -->
<!-- fmt:off -->"""
# Each job, with the modules under `rubricjudge` whose names it lists. The longest match wins.
JOBS = {
    "Grading": ("judging", "runs"),
    "Tasks, rubrics and grades": ("model",),
    "Reading and writing files": ("formats", "reports", "runs.caches"),
    "Scores, comparisons and ranks": ("scoring", "runs.comparison", "audit.ranking"),
    "Drafting and checking rubrics": ("rubrics",),
    "Labels, audits and aligning": ("audit",),
    "Ladders and worlds": ("sequences",),
    "Project settings": ("project",),
    "Integrations": ("integrations",),
    "Testing your own code": ("testing",),
    "Errors": ("model.errors", "model.run"),
    "Other names": ("",),
}
RESULTS = "Results and their parts"
ABOUT_RESULTS = (
    "The calls above return these, or hold them in their fields. You don't need to import them."
)
SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Example):\n((?:    .*\n|\n)+)", re.M)
LISTS = {"Args": "Arguments", "Attributes": "Fields", "Raises": "Raises"}
NAMESAKES = Counter(each.node.name for each in DEFINITIONS)


def job_of(definition):
    package = definition.name.rpartition(".")[0]
    module = definition.value.__module__ if package == "rubricjudge" else package
    matches = [
        (len(start), job)
        for job, starts in JOBS.items()
        for start in starts
        if module.startswith(f"rubricjudge.{start}")
    ]
    return max(matches)[1]


def title_of(definition):
    """Two classes of one name are told apart by their folders."""
    *_, folder, _, name = f".{definition.name}".split(".")
    return f"{name} ({folder})" if definition.is_result and NAMESAKES[name] > 1 else name


def link(title, text):
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"


def heading_of(definition):
    """With its kind, so that `Audit` and `audit` don't share an anchor."""
    kind = "class " if isinstance(definition.node, ast.ClassDef) else ""
    return f"{kind}`{title_of(definition)}`"


def links(definitions):
    return ", ".join(link(heading_of(each), f"`{title_of(each)}`") for each in definitions)


def type_of(annotation):
    """Without the quotes of a forward reference, or what `Annotated` adds for validation."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return annotation.value
    if isinstance(annotation, ast.BinOp):
        return f"{type_of(annotation.left)} | {type_of(annotation.right)}"
    if isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value) != "Literal":
        generic, parts = ast.unparse(annotation.value), annotation.slice
        shown = list(map(type_of, parts.elts if isinstance(parts, ast.Tuple) else [parts]))
        return shown[0] if generic == "Annotated" else f"{generic}[{', '.join(shown)}]"
    return ast.unparse(annotation)


def declaration(name, annotation, default):
    typed = f"{name}: {type_of(annotation)}" if annotation else name
    return f"{typed} = {default}" if default else typed


def default_of(field):
    """The value alone, where a call such as `Field(default=1, gt=0)` declares it."""
    declared = field.value
    maker = ast.unparse(declared.func) if isinstance(declared, ast.Call) else ""
    if maker not in ("Field", "field", "unwritten"):
        return declared and ast.unparse(declared)
    given = {each.arg: ast.unparse(each.value) for each in declared.keywords}
    if factory := given.get("default_factory"):
        return {"dict": "{}", "list": "[]"}.get(factory, f"{factory}()")
    return ast.unparse(declared.args[0]) if declared.args else given.get("default")


def parameters_of(function):
    def shown(argument, default=None, stars=""):
        name = stars + argument.arg
        return declaration(name, argument.annotation, default and ast.unparse(default))

    given = function.args
    by_place = [
        each for each in (*given.posonlyargs, *given.args) if each.arg not in ("self", "cls")
    ]
    defaults = [None] * (len(by_place) - len(given.defaults)) + given.defaults
    parameters = list(map(shown, by_place, defaults))
    if positional := [each for each in given.posonlyargs if each in by_place]:
        parameters.insert(len(positional), "/")
    if given.vararg or given.kwonlyargs:
        parameters.append(shown(given.vararg, stars="*") if given.vararg else "*")
    parameters += map(shown, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        parameters.append(shown(given.kwarg, stars="**"))
    return parameters


def call(opening, parameters, ending=""):
    line = f"{opening}({', '.join(parameters)}){ending}"
    if len(line) <= WIDTH:
        return line
    return f"{opening}(\n" + "".join(f"    {each},\n" for each in parameters) + f"){ending}"


def function_signature(node):
    if "property" in decorators(node):
        return f"{node.name}: {type_of(node.returns)}  # a property"
    opening = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    marked = "@classmethod\n" if "classmethod" in decorators(node) else ""
    return marked + call(
        f"{opening} {node.name}", parameters_of(node), f" -> {type_of(node.returns)}"
    )


def signature(definition):
    node = definition.node
    if not isinstance(node, ast.ClassDef):
        return function_signature(node)
    if definition.fields:
        fields = [declaration(n, f.annotation, default_of(f)) for n, f in definition.fields.items()]
        return "\n    ".join([f"class {node.name}:", *fields])
    inside = parameters_of(definition.init) if definition.init else map(ast.unparse, node.bases)
    return call(f"class {node.name}", list(inside))


def section(found):
    """One of a docstring's Google-style sections, as Markdown."""
    title, body = found[1], textwrap.dedent(found[2]).strip()
    if title in LISTS:
        body = re.sub(r"^([\w*.]+):", r"- `\1`:", body, flags=re.M)
        body = re.sub(r"^ +", "  ", body, flags=re.M)
    joint = " " if title in ("Returns", "Yields") else "\n\n"
    return f"**{LISTS.get(title, title)}:**{joint}{body}\n\n"


def prose(docstring):
    return SECTION.sub(section, f"{docstring}\n").strip()


def entry(definition):
    package, _, name = definition.name.rpartition(".")
    imported = "" if definition.is_result else f"from {package} import {name}\n\n"
    yield f"### {heading_of(definition)}"
    yield f"```python\n{imported}{signature(definition)}\n```"
    yield prose(definition.docstring)
    given = classes_given_by(definition.value)
    if others := [each for each in DEFINITIONS if each is not definition and each.value in given]:
        yield f"See {links(others)}."
    for method in definition.methods:
        yield f"#### `{name}.{method.name}`"
        yield f"```python\n{function_signature(method)}\n```"
        yield prose(ast.get_docstring(method))


def examples():
    """Each docstring's Python example, after the import that the page shows above it."""
    found = {}
    for each in DEFINITIONS:
        package, _, name = each.name.rpartition(".")
        methods = {f"{name}.{method.name}": ast.get_docstring(method) for method in each.methods}
        for title, docstring in {name: each.docstring, **methods}.items():
            if code := re.search(r"^Example:\n +```python\n(.*?)```", docstring, re.S | re.M):
                found[title] = f"from {package} import {name}\n{textwrap.dedent(code[1])}"
    return found


def api_page():
    exported = [each for each in DEFINITIONS if not each.is_result]
    jobs = {job: [each for each in exported if job_of(each) == job] for job in JOBS}
    jobs = {job: listed for job, listed in jobs.items() if listed}
    rows = [f"| {link(job, job)} | {links(listed)} |" for job, listed in jobs.items()]
    rows.append(f"| {link(RESULTS, RESULTS)} | what the calls return |")
    parts = [OPENING, "\n".join(["| job | names |", "|---|---|", *rows])]
    for job, listed in jobs.items():
        parts += [f"## {job}", *(part for each in listed for part in entry(each))]
    results = sorted((each for each in DEFINITIONS if each.is_result), key=title_of)
    parts += [f"## {RESULTS}", ABOUT_RESULTS, *(part for each in results for part in entry(each))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(api_page(), "utf-8")
