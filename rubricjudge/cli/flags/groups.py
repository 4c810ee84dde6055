"""Lets a command take many flags as one argument: a dataclass of flags, or a judge's `Options`."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from functools import wraps
from inspect import Parameter, Signature, signature
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import BadParameter, Option

from rubricjudge.judging.options import Flag, Options
from rubricjudge.model.errors import InputError
from rubricjudge.model.usage import Price, price_of

# The parameters that typer is shown, and how to make one argument from their values.
_Expansion = tuple[list[Parameter], Callable[[Mapping[str, Any]], Any]]


class OptionFlags:
    """In `Annotated[Options, OptionFlags(...)]`, the flags of these options, or of all."""

    def __init__(self, *names: str) -> None:
        self.names = names or [name for name, field in Options.model_fields.items() if _flag(field)]


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer each group as its flags, and give the command the group."""
    parameters, arguments = _expand_all(command)

    @wraps(command)
    def expanded(**flags: Any) -> None:
        command(**arguments(flags))

    expanded.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded


def _expand_all(function: Callable[..., object]) -> _Expansion:
    parts = {name: _expand(each) for name, each in signature(function).parameters.items()}
    parameters = [parameter for expanded, _ in parts.values() for parameter in expanded]
    return parameters, lambda flags: {name: make(flags) for name, (_, make) in parts.items()}


def _expand(parameter: Parameter) -> _Expansion:
    kind = parameter.annotation
    if isinstance(kind, type) and is_dataclass(kind):
        parameters, arguments = _expand_all(kind)
        return parameters, lambda flags: kind(**arguments(flags))
    if get_origin(kind) is Annotated and isinstance(wanted := get_args(kind)[1], OptionFlags):
        parameters = [_option_parameter(name) for name in wanted.names]
        return parameters, lambda flags: _options({n: flags[f"option_{n}"] for n in wanted.names})
    return [parameter.replace(kind=Parameter.KEYWORD_ONLY)], lambda flags: flags[parameter.name]


def _flag(field: FieldInfo) -> Flag | None:
    return next((each for each in field.metadata if isinstance(each, Flag)), None)


def _option_parameter(name: str) -> Parameter:
    """The flag's default is "not given", so that a preset's or a judge file's value stands."""
    field = Options.model_fields[name]
    flag, kind = _flag(field), _value_type(field)
    assert flag is not None
    bounds = {
        key: getattr(each, key)
        for each in field.metadata
        for key in ("ge", "gt")
        if hasattr(each, key)
    }
    has_default = kind is not bool and isinstance(field.default, str | int | float)
    default = f"{field.default:g}" if isinstance(field.default, float) else field.default
    option = Option(
        flag.name or f"--{name.replace('_', '-')}",
        help=f"{field.description} Default: {default}." if has_default else field.description,
        metavar=flag.metavar,
        min=bounds.get("ge"),
        callback=_above(bounds["gt"]) if "gt" in bounds else None,
        rich_help_panel=flag.panel,
        show_default=False,
    )
    annotation: Any = Annotated[_for_typer(kind), option]
    unset = False if kind is bool else None
    return Parameter(f"option_{name}", Parameter.KEYWORD_ONLY, default=unset, annotation=annotation)


def _value_type(field: FieldInfo) -> Any:
    """The field's type, less `| None`."""
    if get_origin(field.annotation) not in (Union, UnionType):
        return field.annotation
    [kind] = (each for each in get_args(field.annotation) if each is not NoneType)
    return kind


def _for_typer(kind: Any) -> Any:
    if get_origin(kind) is Literal:
        make_enum: Any = Enum  # mypy can't follow an enum that is made at run time.
        return make_enum("Choice", {choice: choice for choice in get_args(kind)}, type=str) | None
    if kind in _TYPED_AS_TEXT:
        return _TYPED_AS_TEXT[kind][0] | None
    return kind if kind is bool else kind | None


def _above(bound: float) -> Callable[[float | None], float | None]:
    def checked(value: float | None) -> float | None:
        if value is not None and not (math.isfinite(value) and value > bound):
            raise BadParameter(f"give a number above {bound:g}, or leave the flag out")
        return value

    return checked


def _options(typed: Mapping[str, Any]) -> Options:
    given = {}
    for name, value in typed.items():
        if value is None or value is False or value == []:
            continue
        if (kind := _value_type(Options.model_fields[name])) in _TYPED_AS_TEXT:
            value = _TYPED_AS_TEXT[kind][1](value)
        given[name] = value.value if isinstance(value, Enum) else value
    return Options(**given)


def _parse_price(typed: str) -> Price:
    try:
        return price_of([float(rate) for rate in typed.split(",")])
    except ValueError:
        raise InputError(
            "--price takes IN,OUT or IN,OUT,CACHED in dollars a million tokens, such as 1.25,10"
        ) from None


def parse_params(assignments: list[str] | None) -> dict[str, Any]:
    """A value is JSON where it parses as JSON, else text."""
    params = {}
    for assignment in assignments or []:
        name, equals, value = assignment.partition("=")
        if not equals or not name:
            raise InputError("--param takes NAME=VALUE, such as temperature=0")
        try:
            params[name] = json.loads(value)
        except ValueError:
            params[name] = value
    return params


# For the types that typer can't read: what it reads in their place, and how that is parsed.
_TYPED_AS_TEXT: dict[Any, tuple[Any, Callable[[Any], Any]]] = {
    Price: (str, _parse_price),
    dict[str, Any]: (list[str], parse_params),
}
