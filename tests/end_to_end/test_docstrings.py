"""Every public function and class has a docstring that names its arguments, fields and result."""

import ast
import re
from typing import NamedTuple

import pytest

from tests import ROOT
from tests.api_page import PAGE, api_page, function_signature, prose
from tests.public_definitions import DEFINITIONS, FUNCTIONS, decorators


class Documented(NamedTuple):
    """A docstring, the arguments or fields that it must name, and whether it needs a result."""

    docstring: str | None
    names: list[str]
    returns: bool = False


def section(docstring, *titles):
    """The indented lines under any of these Google-style headings."""
    bodies = re.findall(rf"^(?:{'|'.join(titles)}):\n((?:    .*\n|\n)+)", f"{docstring}\n", re.M)
    return "".join(bodies)


def named_in(docstring):
    return set(
        re.findall(r"^    \*{0,2}(\w+):\s+\S", section(docstring, "Args", "Attributes"), re.M)
    )


def of_function(node):
    given = node.args
    arguments = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    names = [each.arg for each in arguments if each and each.arg not in ("self", "cls")]
    is_property = "property" in decorators(node)
    returns = not is_property and ast.unparse(node.returns) != "None"
    return Documented(ast.get_docstring(node), names, returns)


def of_definition(definition):
    """A model is built from its fields, and any other class from the arguments of `__init__`."""
    name, fields = definition.name, list(definition.fields)
    if isinstance(definition.node, FUNCTIONS):
        yield name, of_function(definition.node)
    elif fields or not definition.init:
        yield name, Documented(definition.docstring, fields)
    else:
        yield name, Documented(definition.docstring, of_function(definition.init).names)
    for method in definition.methods:
        yield f"{name}.{method.name}", of_function(method)


PUBLIC = dict(each for definition in DEFINITIONS for each in of_definition(definition))


@pytest.mark.parametrize("name", sorted(PUBLIC))
def test_it_is_documented(name):
    docstring, names, returns = PUBLIC[name]
    assert docstring, "it has no docstring"
    missing = [each for each in names if each not in named_in(docstring)]
    assert not missing, f"name {', '.join(missing)} under Args or Attributes"
    if returns:
        assert section(docstring, "Returns", "Yields").strip(), "add Returns or Yields"


def test_no_promised_name_is_overlooked():
    promised = (ROOT / "tests" / "stored" / "public_api.txt").read_text("utf-8")
    names = set(re.findall(r"^rubricjudge[\w.]+", promised, re.M))
    fields = {f"{name}.{field}" for name, each in PUBLIC.items() for field in each.names}
    assert names - fields - PUBLIC.keys() == set()
    results = set(re.findall(r"^<(\w+)>", promised, re.M))
    assert results - {name.rpartition(".")[2] for name in PUBLIC} == set()


def test_the_python_reference_is_up_to_date():
    is_current = PAGE.read_text("utf-8") == api_page()  # Named, or pytest would diff the page.
    assert is_current, "docs/api.md is stale: run `make docs` (python -m tests.api_page)"


def test_the_reference_shows_a_signature_as_it_is_called():
    source = "async def f(self, a, /, b: 'B' = 1, *, c: set[Annotated[int, 0]] | None, **d) -> E: 0"
    shown = function_signature(ast.parse(source).body[0])
    assert shown == "async def f(a, /, b: B = 1, *, c: set[int] | None, **d) -> E"


def test_the_reference_lays_a_docstring_out_as_markdown():
    docstring = "Does.\n\nArgs:\n    *a: One,\n        two: three.\n\nReturns:\n    Four."
    assert prose(docstring) == (
        "Does.\n\n**Arguments:**\n\n- `*a`: One,\n  two: three.\n\n**Returns:** Four."
    )
