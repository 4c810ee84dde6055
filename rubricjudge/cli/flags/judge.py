"""The flags that make a judge."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from rubricjudge.cli.flags.common import (
    ApiKey,
    BaseUrl,
    CacheFlags,
    Concurrency,
    ReasoningEffort,
    Verbose,
    calls_option,
    judge_option,
)
from rubricjudge.cli.flags.groups import OptionFlags
from rubricjudge.judging.config import JudgeConfig, default_model, is_embedded, overridden
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.options import Options, Scope, in_scope
from rubricjudge.judging.presets import PRESETS, CriteriaPerCall, find_preset
from rubricjudge.model.errors import InputError

_FIXED_BY_A_JUDGE_FILE = (
    *("preset", "base_url", "reasoning_effort", "criteria_per_call"),
    *("panel", "escalate_to"),
)


@dataclass(frozen=True)
class JudgeFlags:
    """All that makes a judge, except its model: some commands take several."""

    preset: Annotated[
        str | None,
        judge_option(metavar="NAME", help=f"A benchmark's protocol: {', '.join(PRESETS)}."),
    ] = None
    judge_file: Annotated[
        Path | None,
        judge_option("--judge", metavar="FILE", help="A judge file, in place of --model."),
    ] = None
    base_url: BaseUrl = None
    api_key: ApiKey = None
    reasoning_effort: ReasoningEffort = None
    panel: Annotated[
        list[str] | None,
        judge_option(metavar="M", help="Another model that votes; repeat for more."),
    ] = None
    escalate_to: Annotated[
        str | None,
        judge_option(metavar="M", help="The model for what the first isn't confident of."),
    ] = None
    confidence: Annotated[
        float | None,
        judge_option(metavar="P", help="How sure the first must be to keep a verdict."),
    ] = None
    criteria_per_call: Annotated[
        str | None,
        calls_option(metavar="N|all", help="More is cheaper and less accurate. Default: 1."),
    ] = None
    concurrency: Concurrency = None
    options: Annotated[Options, OptionFlags()] = field(default_factory=Options)
    verbose: Verbose = False
    cache: CacheFlags = field(default_factory=CacheFlags)

    def judge(self, model: str | None) -> Judge:
        """For the commands that also run an agent."""
        config = self.config(model)
        if config.is_offline:
            raise InputError(
                "the cache holds no answer of an agent's, so this command can't be --offline; "
                "leave that out: a run resumes from its log, and pays only for what is new"
            )
        return Judge.from_config(config)

    def config(self, model: str | None) -> JudgeConfig:
        if (self.escalate_to is None) != (self.confidence is None):
            raise InputError(
                "--escalate-to and --confidence go together; `audit --cascade` finds the confidence"
            )
        if self.judge_file:
            return self._from_file(self.judge_file, model).config
        given = self.options.model_fields_set
        if "vote" in given and not (self.panel or "samples" in given):
            raise InputError("--vote needs votes: add --samples N or --panel MODEL")
        config = self._with_others(model) if self.panel or self.escalate_to else self._one(model)
        whole = overridden(config, self.api_key, self.concurrency, self.cache.choice, Options())
        resolved = whole.resolved()
        if self.options.judge_prompt:
            _validate_one_kind_of_prompt(resolved)
        return resolved

    def _from_file(self, path: Path, model: str | None) -> Judge:
        fixed = ["model"] if model else [n for n in _FIXED_BY_A_JUDGE_FILE if getattr(self, n)]
        if fixed:
            raise InputError(f"--{fixed[0].replace('_', '-')} can't go with --judge; edit {path}")
        return Judge.load(
            path,
            api_key=self.api_key,
            concurrency=self.concurrency,
            cache=self.cache.choice,
            options=self.options,
        )

    def _with_others(self, model: str | None) -> JudgeConfig:
        """The flags hold for every model, except that the embedded one needs no server.

        A cascade's second judge is asked once, and reasons.
        """
        whole = Options(**{name: getattr(self.options, name) for name in in_scope(Scope.GROUP)})

        def member(model: str | None, **options: Any) -> JudgeConfig:
            config = self._one(model).with_options(**options)
            if is_embedded(model or find_preset(self.preset).model or default_model()):
                return replace(config, base_url=None)
            return config if config.options.verdict_only else config.with_options(explain=False)

        first = member(model)
        others = [member(name) for name in (*(self.panel or ()), self.escalate_to) if name]
        hosted = sum(each.resolved().kind == "chat" for each in (first, *others))
        if self.options.price and hosted > 1:
            raise InputError("--price is one model's; give each its own in a judge file (--judge)")
        if self.panel:
            first = JudgeConfig(members=(first, *map(member, self.panel)), options=whole)
        if self.escalate_to:
            second = member(self.escalate_to, samples=1, verdict_only=False)
            return JudgeConfig(members=(first, second), confidence=self.confidence, options=whole)
        return first

    def _one(self, model: str | None) -> JudgeConfig:
        return JudgeConfig(
            model,
            base_url=self.base_url,
            reasoning_effort=self.reasoning_effort,
            criteria_per_call=_per_call(self.criteria_per_call),
            preset=self.preset,
            options=self.options,
        )


def _validate_one_kind_of_prompt(config: JudgeConfig) -> None:
    if len({leaf.kind == "embedded" or leaf.options.verdict_only for leaf in config.leaves()}) > 1:
        raise InputError(
            "an embedded or verdict-only judge and one that reasons take different prompts; "
            "in place of --judge-prompt, give each its own in a judge file (--judge)"
        )


def _per_call(typed: str | None) -> CriteriaPerCall | None:
    if typed is None:
        return None
    if typed == "all":
        return "all"
    if not typed.isdecimal() or int(typed) < 1:
        raise InputError(f"--criteria-per-call takes a number from 1 up or `all`, not {typed!r}")
    return int(typed)
