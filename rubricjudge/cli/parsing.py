"""What every command does with its arguments: add the project's settings, and warn of repeats."""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperOption

from rubricjudge.cli.exits import say
from rubricjudge.cli.flags.settings import (
    TAKEN,
    flags_from_settings,
    settings_options,
    with_its_settings,
)
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError
from rubricjudge.project.keys import as_key


def command_class(*words: str) -> type[TyperCommand]:
    """The class for a command such as `grade` or `rubric check`."""
    takes = TAKEN.get(" ".join(words)) or TAKEN.get(words[0], set())
    return type("Command", (_Command,), {"takes": takes})


class _Command(TyperCommand):
    takes: set[str]  # The settings that mean something to it.

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        if self.takes:
            self.params += settings_options()

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed = self._typed(ctx, args)
        if self.takes and "help" not in typed:
            flags = [as_key(flag) for option in self._options(ctx) for flag in option.opts]
            taken = self.takes.intersection(flags)
            args = [*flags_from_settings(ctx, taken, _typed_before(ctx) | typed), *args]
        rest = super().parse_args(ctx, args)
        for what in self._overridden(ctx, typed):
            # No value is shown, because a key, an address or a parameter may be secret.
            say(f"{what} is given more than once; only its last value is used", "warning")
        return rest

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise InputError(with_its_settings(ctx, str(error))) from None

    def _options(self, ctx: Any) -> list[Any]:
        # Not by class, since before typer 0.26 `--help` is Click's own option.
        return [each for each in self.get_params(ctx) if each.param_type_name == "option"]

    def _typed(self, ctx: Any, args: list[str]) -> dict[str, list[Any]]:
        """Every value of each flag that was typed, where the usual parse keeps the last."""
        collecting = copy(self)
        collecting.params = [copy(parameter) for parameter in self.params]
        for parameter in collecting.params:
            parameter.multiple = True
        values = collecting.make_parser(ctx).parse_args(list(args))[0]
        typed = (option for option in self._options(ctx) if values.get(option.name))
        return {as_key(_long_flag(option)): values[option.name] for option in typed}

    def _overridden(self, ctx: Any, typed: dict[str, list[Any]]) -> Iterator[str]:
        for option in self._options(ctx):
            flag = _long_flag(option)
            given = typed.get(as_key(flag), [])
            if not option.multiple and len(set(given)) > 1:
                yield flag
            elif flag.endswith("-param"):
                yield from (f"{flag} {brief(name)}" for name in _reassigned(given))


def _long_flag(option: TyperOption) -> str:
    return max(option.opts, key=len)


def _typed_before(ctx: Any) -> dict[str, list[Any]]:
    """The flags before a subcommand, as in `cache --cache-dir DIR clear`."""
    return {name: [value] for name, value in ctx.parent.params.items() if value}


def _reassigned(assignments: list[str]) -> list[str]:
    values = defaultdict(set)
    for name, equals, value in (each.partition("=") for each in assignments):
        if equals:
            values[name].add(value)
    return [name for name, given in values.items() if len(given) > 1]
