"""The flags that make a judge."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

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
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.flat import FlatJudge
from rubricjudge.judging.judge import Judge
from rubricjudge.judging.options import Options
from rubricjudge.judging.presets import PRESETS, CriteriaPerCall
from rubricjudge.model.errors import InputError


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
        return FlatJudge(
            model=model,
            preset=self.preset,
            judge_file=self.judge_file,
            base_url=self.base_url,
            api_key=self.api_key,
            reasoning_effort=self.reasoning_effort,
            panel=self.panel,
            escalate_to=self.escalate_to,
            confidence=self.confidence,
            criteria_per_call=_per_call(self.criteria_per_call),
            concurrency=self.concurrency,
            options=self.options,
            cache=self.cache.choice,
        ).config()


def _per_call(typed: str | None) -> CriteriaPerCall | None:
    if typed is None:
        return None
    if typed == "all":
        return "all"
    if not typed.isdecimal() or int(typed) < 1:
        raise InputError(f"--criteria-per-call takes a number from 1 up or `all`, not {typed!r}")
    return int(typed)
