"""The source of every public function, class and method, and of the results that they return.

Source, because there a dataclass has no generated docstring, nothing is inherited, a type reads the
same in every version of Python, and an integration's host needn't be installed.
"""

import ast
import dataclasses
import inspect
import textwrap
from importlib import import_module
from typing import NamedTuple, get_args, get_type_hints

from pydantic import BaseModel

from rubricjudge import Options
from rubricjudge.scoring.comparison.results import Comparison
from tests import ROOT
from tests.public_api import INTEGRATIONS, INTERNAL, PACKAGES

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# A result's other methods are the package's own.
RESULTS_METHODS = {"save"}


class Definition(NamedTuple):
    name: str  # as it is imported, or for a result, where it is defined
    node: ast.AST
    fields: dict[str, ast.AnnAssign]
    methods: list[ast.AST]
    value: object = None  # None for an integration
    is_result: bool = False  # users are handed it, and never name it

    @property
    def docstring(self):
        """A class's includes that of its `__init__`."""
        docstring = ast.get_docstring(self.node)
        if self.value is Options:  # Its fields are described where they are declared.
            described = (f"    {name}: {f.description}" for name, f in Options.model_fields.items())
            return "\n".join([docstring, "", "Attributes:", *described])
        if docstring and self.init and (more := ast.get_docstring(self.init)):
            return f"{docstring}\n\n{more}"
        return docstring

    @property
    def init(self):
        return next((n for n in self.node.body if getattr(n, "name", "") == "__init__"), None)


def decorators(node):
    return [ast.unparse(each) for each in node.decorator_list]


def methods_in(node):
    def is_public(method):
        is_private = method.name.startswith(("_", "model_")) and method.name != "__call__"
        is_setter = f"{method.name}.setter" in decorators(method)
        return not (is_private or is_setter or method.name in INTERNAL)

    members = node.body if isinstance(node, ast.ClassDef) else []
    return [each for each in members if isinstance(each, FUNCTIONS) and is_public(each)]


def declared_in(node):
    members = node.body if isinstance(node, ast.ClassDef) else []
    fields = {each.target.id: each for each in members if isinstance(each, ast.AnnAssign)}
    return {name: each for name, each in fields.items() if not name.startswith("_")}


def node_of(value):
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def field_types(value):
    """The type of each field of a model or a dataclass, with those that it inherits."""
    if not inspect.isclass(value):
        return {}
    if issubclass(value, BaseModel):
        return {name: field.annotation for name, field in value.model_fields.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: field.type for field in dataclasses.fields(value)}
    return {}


def classes_in(annotation):
    if parts := get_args(annotation):
        return [kind for part in parts for kind in classes_in(part)]
    return [annotation] if field_types(annotation) else []


def classes_given_by(value):
    """The models and dataclasses that a function returns, or that a class's fields hold."""
    if inspect.isfunction(value):
        # `compare` imports its result's class only for type checking.
        return classes_in(get_type_hints(value, localns={"Comparison": Comparison})["return"])
    return [kind for part in field_types(value).values() for kind in classes_in(part)]


def of_value(name, value, *, is_result=False):
    node, declared = node_of(value), {}
    for kind in reversed(getattr(value, "__mro__", ())):
        if kind.__module__.startswith("rubricjudge"):
            declared |= declared_in(node_of(kind))
    fields = {field: declared[field] for field in field_types(value)}
    methods = [each for each in methods_in(node) if not is_result or each.name in RESULTS_METHODS]
    return Definition(name, node, fields, methods, value, is_result)


def of_packages():
    found = []
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            found.append(getattr(package, name))
            yield of_value(f"{package.__name__}.{name}", found[-1])
    for value in found:  # It grows, until it holds the results inside results.
        for kind in classes_given_by(value):
            if kind not in found:
                found.append(kind)
                yield of_value(f"{kind.__module__}.{kind.__name__}", kind, is_result=True)


def defined_in(path, name):
    """The definition of `name` in a file, or in the file that it is imported from."""
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, (ast.ClassDef, *FUNCTIONS)) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and name in (each.name for each in node.names):
            return defined_in(ROOT / f"{node.module.replace('.', '/')}.py", name)
    raise LookupError(f"{path} doesn't define {name}")


def of_integration(path):
    for listed in ast.parse(path.read_text("utf-8")).body:
        if isinstance(listed, ast.Assign) and ast.unparse(listed.targets[0]) == "__all__":
            for public in ast.literal_eval(listed.value):
                name, node = (
                    f"rubricjudge.integrations.{path.stem}.{public}",
                    defined_in(path, public),
                )
                yield Definition(name, node, declared_in(node), methods_in(node))


DEFINITIONS = [
    *of_packages(),
    *(each for path in sorted(INTEGRATIONS.glob("*.py")) for each in of_integration(path)),
]
