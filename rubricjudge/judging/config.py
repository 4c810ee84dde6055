"""What the user asked for, as plain data: one judge, or a panel or cascade of them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from rubricjudge.backends.cache import CacheChoice
from rubricjudge.backends.calls import ChatFunction, Endpoint
from rubricjudge.backends.secrets import public_url
from rubricjudge.judging.options import Options, Scope, in_scope
from rubricjudge.judging.presets import CriteriaPerCall, Preset, find_preset
from rubricjudge.model.base import brief
from rubricjudge.model.errors import InputError

Kind = Literal["chat", "function", "embedded", "panel", "cascade"]
BaseUrl = str | Sequence[str] | None

EMBEDDED = "local"
FUNCTION = "function"  # The `backend` that a grade records for a user's function.
# As a reasoning effort, this sends none, whatever the preset says.
DEFAULT_EFFORT = "default"
NO_FIT_FOR_A_CASCADE = "a cascade's probabilities aren't one judge's; fit its first judge instead"
_NEXT_URL = re.compile(r"\s*,\s*(?=https?://)", re.IGNORECASE)
# A verdict-only judge sets these itself, or they would change its first token's probabilities.
_FIXED_FOR_ONE_TOKEN = (
    *("temperature", "top_p", "max_tokens", "max_completion_tokens"),
    *("logprobs", "top_logprobs", "response_format"),
)
_GROUP_OPTIONS = in_scope(Scope.TASK, Scope.GROUP)
_ENDPOINT_OPTIONS = {each.name for each in fields(Endpoint)}.intersection(Options.model_fields)


@dataclass(frozen=True)
class JudgeConfig:
    """`Judge`'s arguments; or `members`, which are a panel, or with `confidence` a cascade."""

    model: str | None = None
    base_url: BaseUrl = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    reasoning_effort: str | None = None
    concurrency: int = 16
    criteria_per_call: CriteriaPerCall | None = None
    cache: CacheChoice = True
    preset: str | None = None
    options: Options = field(default_factory=Options)
    members: tuple["JudgeConfig", ...] = ()
    confidence: float | None = None
    function: ChatFunction | None = field(default=None, repr=False)

    @property
    def kind(self) -> Kind:
        if self.members:
            return "panel" if self.confidence is None else "cascade"
        if self.function is not None:
            return "function"
        return "embedded" if not self.base_url and is_embedded(self.model or EMBEDDED) else "chat"

    @property
    def gives_probabilities(self) -> bool:
        writes_verdicts = self.kind in ("chat", "function") and not self.options.verdict_only
        return not writes_verdicts or self.options.samples > 1

    @property
    def is_offline(self) -> bool:
        """Whether any of its models is held to the cache."""
        return any(part.options.offline for part in self.parts())

    @property
    def urls(self) -> tuple[str, ...]:
        """The servers' addresses, sorted, so that the order they were given in changes nothing."""
        given = self.base_url
        if given is None or given == "":
            return ()
        listed = _NEXT_URL.split(given) if isinstance(given, str) else given
        if not (
            isinstance(listed, list | tuple) and listed and all(isinstance(u, str) for u in listed)
        ):
            raise InputError("base_url should be a server's address, or a list of one or more")
        return tuple(sorted(set(listed), key=public_url))

    def resolved(self) -> "JudgeConfig":
        """Validated, with the preset's and the environment's defaults filled in."""
        if self.members:
            return _resolved_group(self)
        preset = find_preset(self.preset)
        if self.options.verdict_only:
            preset = _for_one_token(preset)
        _validate_model(self.model)
        model = self.model or preset.model or os.environ.get("RUBRICJUDGE_MODEL")
        _validate_count("concurrency", self.concurrency)
        if self.criteria_per_call not in (None, "all"):
            _validate_count('criteria_per_call, unless it is "all",', self.criteria_per_call)
        validate_offline(self.options.offline, self.cache)
        urls = self.urls
        for url in urls:
            _validate_base_url(url, model)
        config = replace(
            self,
            base_url=urls if len(urls) > 1 else next(iter(urls), None),
            model=model or EMBEDDED,
            reasoning_effort=self.reasoning_effort or preset.reasoning_effort,
            criteria_per_call=self.criteria_per_call or preset.criteria_per_call,
            options=self.options.over(preset.options),
        )
        if config.kind == "chat" and config.options.verdict_only:
            _validate_verdict_only(config)
        if self.kind != "function":
            return config
        _validate_function(self)
        # A function is given messages alone, so the preset's parameters mustn't be on record.
        return replace(config, reasoning_effort=None).with_options(params={})

    def changed(self, change: Callable[["JudgeConfig"], "JudgeConfig"]) -> "JudgeConfig":
        """With a change made to this judge and to every one inside it."""
        return change(replace(self, members=tuple(each.changed(change) for each in self.members)))

    def with_options(self, **options: Any) -> "JudgeConfig":
        return replace(self, options=self.options.model_copy(update=options))

    def with_prompts(self, move: Callable[[Path], Path]) -> "JudgeConfig":
        """With the path of each prompt file in it changed."""

        def moved(part: JudgeConfig) -> JudgeConfig:
            prompt = part.options.judge_prompt
            return part.with_options(judge_prompt=move(prompt)) if prompt else part

        return self.changed(moved)

    def parts(self) -> Iterator["JudgeConfig"]:
        """This judge, and every one inside it."""
        yield self
        for member in self.members:
            yield from member.parts()

    def leaves(self) -> Iterator["JudgeConfig"]:
        """The parts that are one model each."""
        return (part for part in self.parts() if not part.members)

    def endpoint(self) -> Endpoint:
        settings = {name: getattr(self.options, name) for name in _ENDPOINT_OPTIONS}
        effort = None if self.reasoning_effort == DEFAULT_EFFORT else self.reasoning_effort
        params = {"reasoning_effort": effort, **self.options.params}
        settings["params"] = {name: value for name, value in params.items() if value is not None}
        return Endpoint(
            model=self.model or EMBEDDED,
            base_url=next(iter(urls := self.urls), None),
            replicas=urls if len(urls) > 1 else (),
            api_key=self.api_key,
            concurrency=self.concurrency,
            function=self.function,
            **settings,
        )


def overridden(
    config: JudgeConfig,
    api_key: str | None,
    concurrency: int | None,
    cache: CacheChoice,
    options: Options,
) -> JudgeConfig:
    """With these settings in every part of the judge. A fit goes on the whole judge alone."""
    hosted = [leaf for leaf in config.resolved().leaves() if leaf.kind == "chat"]
    providers = {leaf.base_url or provider_of(leaf.model or "") for leaf in hosted}
    if api_key and len(providers) > 1:
        raise InputError("these judges have different providers; put each key in the environment")
    if options.verdict_only and any(part.kind == "cascade" for part in config.parts()):
        raise InputError(
            "verdict_only is for one of a cascade's judges; put it in that one's options"
        )

    def change(part: JudgeConfig) -> JudgeConfig:
        names = options.model_fields_set.intersection(
            _GROUP_OPTIONS if part.members else Options.model_fields
        )
        given = Options(**{name: getattr(options, name) for name in names - {"fit"}})
        return replace(
            part,
            api_key=api_key,
            concurrency=concurrency or part.concurrency,
            cache=cache,
            options=given.over(part.options),
        )

    changed = config.changed(change)
    return changed.with_options(fit=options.fit) if "fit" in options.model_fields_set else changed


def validate_offline(offline: bool, cache: CacheChoice) -> None:
    if offline and cache is False:
        raise InputError(
            "--offline reads the cache alone, and --no-cache (cache=False) leaves none; "
            "drop one of them"
        )


def default_model() -> str:
    return os.environ.get("RUBRICJUDGE_MODEL") or EMBEDDED


def provider_of(model: str) -> str:
    """A guess from the model's name, which spares importing litellm."""
    route, slash, _ = model.partition("/")
    return route if slash else "anthropic" if model.startswith("claude") else "openai"


def is_embedded(model: str) -> bool:
    return model.partition(":")[0] == EMBEDDED


def _resolved_group(config: JudgeConfig) -> JudgeConfig:
    """A task is shown and scored in one way: the group's, or else the one its members share."""
    if config.options.offline:
        config = config.changed(lambda part: part.with_options(offline=True))
    members = tuple(member.resolved() for member in config.members)
    if own := config.options.model_dump(exclude=_GROUP_OPTIONS, exclude_defaults=True):
        raise InputError(f"the option {min(own)} belongs to each of the judges; give it to them")
    if config.kind == "cascade":
        _validate_cascade(members, config.confidence)
        if config.options.fit:
            raise InputError(NO_FIT_FOR_A_CASCADE)
    elif len(members) < 2:
        raise InputError("a panel needs two judges or more; for one, use samples")
    shared = {}
    for name in in_scope(Scope.TASK) - config.options.model_fields_set:
        first, *others = (getattr(member.options, name) for member in members)
        if any(other != first for other in others):
            raise InputError(f"the judges differ in {name}; give them the same")
        shared[name] = first
    return replace(config.with_options(**shared), members=members)


def _validate_model(model: object) -> None:
    if callable(model):
        raise InputError('to judge with a function, use Judge.from_function(chat, name="...")')
    if not isinstance(model, str | None):
        raise InputError(f"model should be a model's name, not {brief(model)}")


def _for_one_token(preset: Preset) -> Preset:
    """Its model, what it shows of a task and its scoring, without how it has a reply written."""
    kept = preset.options.model_copy(update={"params": {}, "show_weights": False})
    return Preset(preset.model, options=kept)


def _validate_verdict_only(config: JudgeConfig) -> None:
    options, params = config.options, config.endpoint().params
    params = {**params, **(params.get("extra_body") or {})}
    conflicts = {
        "samples": options.samples > 1,
        "criteria_per_call": config.criteria_per_call != 1,
        "show_weights": options.show_weights,
        "reasoning_effort": params.get("reasoning_effort", "none") != "none",
        **{f"the parameter {name}": name in params for name in _FIXED_FOR_ONE_TOKEN},
    }
    for name in filter(conflicts.get, conflicts):
        raise InputError(
            f"{config.model} is verdict-only: it reads one token's probabilities for each "
            f"criterion, with no sampling or thinking, so leave out {name}. If that is meant for "
            "another judge of a cascade or panel, set it there in a judge file (--judge)"
        )


def _validate_function(config: JudgeConfig) -> None:
    if config.options.verdict_only:
        raise InputError("a function returns text, with no probabilities; leave out verdict_only")
    if config.options.params or config.options.backend:
        name = "params" if config.options.params else "backend"
        raise InputError(
            f"a function is given only the messages, so {name} can't reach it; drop it"
        )


def _validate_cascade(members: tuple[JudgeConfig, ...], confidence: object) -> None:
    if len(members) != 2:
        raise InputError("a cascade has two judges; for more, make the second a cascade too")
    if not isinstance(confidence, int | float) or not 0 <= confidence <= 1:
        raise InputError(f"confidence should be from 0 to 1, not {confidence!r}")
    if not members[0].gives_probabilities:
        raise InputError(
            f"{members[0].model} gives no probability, so it can't tell where it is confident; "
            "put the embedded judge first, give this one several samples, or make it verdict-only"
        )


def _validate_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise InputError(f"{name} should be a whole number from 1 up, not {value!r}")


def _validate_base_url(base_url: str, model: str | None) -> None:
    # The address isn't repeated in the message: it may hold a key.
    try:
        address = urlsplit(base_url)
        sound = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise InputError("the base URL should look like http://localhost:8000/v1")
    if not model:
        raise InputError("a base URL needs a model: give the name that the server knows it by")
