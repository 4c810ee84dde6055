"""Everything that a program may rely on, a line each. `python tests/public_api.py` prints it."""

import ast
import inspect
from importlib import import_module
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from typer.main import get_command

from rubricjudge.cli.main import build_app

PACKAGES = [
    "rubricjudge",
    "rubricjudge.audit",
    "rubricjudge.project",
    "rubricjudge.rubrics",
    "rubricjudge.sequences",
    "rubricjudge.testing",
]
EXPORTED = {name for package in PACKAGES for name in import_module(package).__all__}
INTEGRATIONS = Path(__file__).parent.parent / "rubricjudge" / "integrations"
# The package's own helpers on public classes. The manual doesn't mention them.
INTERNAL = {
    "grader",
    "of_value",
    "of_fault",
    "over",
    "scale",
    "is_empty",
    "reply",
    "without_files",
    "requests",
}
# Arguments that were promised with no default, and have one now. Both promises hold.
ONCE_REQUIRED = {"rubricjudge.audit.audit(labels #2)"}


def of_signature(name, function):
    yield name
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters, start=1):
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            by_place = "" if parameter.kind == parameter.KEYWORD_ONLY else f" #{place}"
            plain = isinstance(parameter.default, str | int | float | None)
            default = f" = {parameter.default!r}" if plain else ""
            yield f"{name}({parameter.name}{by_place}{default})"
            yield from {f"{name}({parameter.name}{by_place})"} & ONCE_REQUIRED


def of_class(name, kind):
    if issubclass(kind, BaseModel):
        yield name
        yield from (f"{name}.{field}" for field in kind.model_fields)
    elif "__init__" in vars(kind):
        yield from of_signature(name, kind.__init__)
    else:
        yield name
    for member, value in vars(kind).items():
        if member.startswith(("_", "model_")) or member in INTERNAL:
            continue
        if isinstance(value, property):
            yield f"{name}.{member}"
        elif inspect.isfunction(value) or isinstance(value, classmethod):
            yield from of_signature(f"{name}.{member}", getattr(kind, member))


def of_results(annotation, seen):
    """The fields of models that users are handed but never name, such as a grade's usage."""
    if (
        inspect.isclass(annotation)
        and not get_args(annotation)
        and issubclass(annotation, BaseModel)
    ):
        if annotation not in seen:
            seen.add(annotation)
            for name, field in annotation.model_fields.items():
                if annotation.__name__ not in EXPORTED:
                    yield f"<{annotation.__name__}>.{name}"
                yield from of_results(field.annotation, seen)
    else:
        for part in get_args(annotation):
            yield from of_results(part, seen)


def of_integration(path):
    """From the source, since the host may not be installed."""
    tree = ast.parse(path.read_text("utf-8"))
    listed = [
        n.value
        for n in tree.body
        if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == "__all__"
    ]
    for public in ast.literal_eval(listed[0]) if listed else ():
        name = f"rubricjudge.integrations.{path.stem}.{public}"
        yield name
        for node in (node for node in tree.body if getattr(node, "name", None) == public):
            inside = node.body if isinstance(node, ast.ClassDef) else [node]
            for part in inside:
                if isinstance(part, ast.AnnAssign) and not part.target.id.startswith("_"):
                    yield f"{name}({part.target.id})"
                elif getattr(part, "name", None) in (public, "__init__"):
                    arguments = (*part.args.args, *part.args.kwonlyargs)
                    yield from (f"{name}({each.arg})" for each in arguments if each.arg != "self")


def of_command(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from of_command(f"{name} {word}", subcommand)


def public_api():
    lines = set(of_command("$ rubricjudge", get_command(build_app())))
    for package in map(import_module, PACKAGES):
        for public in package.__all__:
            value = getattr(package, public)
            describe = of_class if inspect.isclass(value) else of_signature
            lines.update(describe(f"{package.__name__}.{public}", value))
            given = value if inspect.isclass(value) else inspect.signature(value).return_annotation
            lines.update(of_results(given, set()))
    for path in INTEGRATIONS.glob("*.py"):
        lines.update(of_integration(path))
    return sorted(lines)


if __name__ == "__main__":
    print("\n".join(public_api()))
