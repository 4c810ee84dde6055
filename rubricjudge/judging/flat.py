"""A judge as flags and a settings file describe it: one list of values for all of its models."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rubricjudge.backends.cache import CacheChoice
from rubricjudge.judging.config import BaseUrl, JudgeConfig, default_model, is_embedded, overridden
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.options import Options, Scope, in_scope
from rubricjudge.judging.presets import CriteriaPerCall, find_preset
from rubricjudge.model.errors import InputError

FIXED_BY_A_JUDGE_FILE = (
    *("model", "preset", "base_url", "reasoning_effort", "criteria_per_call"),
    *("panel", "escalate_to"),
)


@dataclass(frozen=True)
class FlatJudge:
    model: str | None = None
    preset: str | None = None
    judge_file: Path | None = None
    base_url: BaseUrl = None
    api_key: str | None = field(default=None, repr=False)
    reasoning_effort: str | None = None
    panel: Sequence[str] | None = None
    escalate_to: str | None = None
    confidence: float | None = None
    criteria_per_call: CriteriaPerCall | None = None
    concurrency: int | None = None
    options: Options = field(default_factory=Options)
    cache: CacheChoice = True

    def config(self) -> JudgeConfig:
        if (self.escalate_to is None) != (self.confidence is None):
            raise InputError(
                "--escalate-to and --confidence go together; `audit --cascade` finds the confidence"
            )
        if self.judge_file:
            return self._from_file(self.judge_file).config
        given = self.options.model_fields_set
        if "vote" in given and not (self.panel or "samples" in given):
            raise InputError("--vote needs votes: add --samples N or --panel MODEL")
        config = self._with_others() if self.panel or self.escalate_to else self._one(self.model)
        whole = overridden(config, self.api_key, self.concurrency, self.cache, Options())
        resolved = whole.resolved()
        if self.options.judge_prompt:
            _validate_one_kind_of_prompt(resolved)
        return resolved

    def _from_file(self, path: Path) -> Judge:
        if fixed := [name for name in FIXED_BY_A_JUDGE_FILE if getattr(self, name)]:
            raise InputError(f"--{fixed[0].replace('_', '-')} can't go with --judge; edit {path}")
        return Judge.load(
            path,
            api_key=self.api_key,
            concurrency=self.concurrency,
            cache=self.cache,
            options=self.options,
        )

    def _with_others(self) -> JudgeConfig:
        """The values hold for every model, except that the embedded one needs no server.

        A cascade's second judge is asked once, and reasons.
        """
        whole = Options(**{name: getattr(self.options, name) for name in in_scope(Scope.GROUP)})

        def member(model: str | None, **options: Any) -> JudgeConfig:
            config = self._one(model).with_options(**options)
            if is_embedded(model or find_preset(self.preset).model or default_model()):
                return replace(config, base_url=None)
            return config if config.options.verdict_only else config.with_options(explain=False)

        first = member(self.model)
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
            criteria_per_call=self.criteria_per_call,
            preset=self.preset,
            options=self.options,
        )


def _validate_one_kind_of_prompt(config: JudgeConfig) -> None:
    if len({leaf.kind == "embedded" or leaf.options.verdict_only for leaf in config.leaves()}) > 1:
        raise InputError(
            "an embedded or verdict-only judge and one that reasons take different prompts; "
            "in place of --judge-prompt, give each its own in a judge file (--judge)"
        )
