"""Builds a grader from a config and the resources that it is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

from rubricjudge.backends.budget import SpendingCap, budget_of
from rubricjudge.backends.cache import CacheStore, open_cache
from rubricjudge.backends.calls import Endpoint
from rubricjudge.backends.client import Client
from rubricjudge.backends.providers.retirement import warn_if_retiring
from rubricjudge.backends.records.redaction import Redactor
from rubricjudge.backends.secrets import public_url
from rubricjudge.backends.throttle.rates import Limiter
from rubricjudge.backends.transports import Transport
from rubricjudge.judging.config import JudgeConfig
from rubricjudge.judging.evaluators.base import CachingEvaluator, Evaluator
from rubricjudge.judging.evaluators.cached import CachedEvaluator
from rubricjudge.judging.evaluators.calibrated import CalibratedEvaluator
from rubricjudge.judging.evaluators.cascade import Cascade
from rubricjudge.judging.evaluators.panel import Panel
from rubricjudge.judging.evaluators.without_tools import WithoutTools
from rubricjudge.judging.grader import Grader, view_of
from rubricjudge.judging.options import Options
from rubricjudge.judging.presets import find_preset
from rubricjudge.judging.prompting.embedded import read_prompt
from rubricjudge.model.errors import InputError

if TYPE_CHECKING:
    from rubricjudge.backends.local.backend import LocalBackend
    from rubricjudge.judging.evaluators.chat import ChatEvaluator
    from rubricjudge.judging.evaluators.probability import ProbabilityEvaluator


@dataclass(frozen=True)
class Resources:
    """What a grader uses but needn't own. Each is a function of one part of the judge's config.

    `cache`, `limits` and `transport` are asked about each model. `budget` is asked from the whole
    judge down, and the first one given holds for everything inside that part. Where `limits` or
    `transport` give None, the client makes its own from the config.
    """

    cache: Callable[[JudgeConfig], CacheStore | None] = lambda part: open_cache(part.cache)
    budget: Callable[[JudgeConfig], SpendingCap | None] = lambda part: budget_of(
        part.options.max_cost
    )
    limits: Callable[[JudgeConfig], Limiter | None] = lambda part: None
    transport: Callable[[JudgeConfig], Transport | None] = lambda part: None


OWN = Resources()


def sharing(budget: SpendingCap | None) -> Resources:
    """Resources with one budget for every grader that is built with them."""
    return OWN if budget is None else Resources(budget=lambda part: budget)


def build_grader(config: JudgeConfig, resources: Resources = OWN) -> Grader:
    """`config` must be resolved. No model is loaded or called."""
    if config.preset and config.model == find_preset(config.preset).model:
        warn_if_retiring(config.endpoint(), config.preset)
    evaluator = _judge(config, resources, None, view_of(config.options))
    return Grader(evaluator, config.options, {"preset": config.preset})


def build_chat_evaluator(
    config: JudgeConfig, resources: Resources = OWN, budget: SpendingCap | None = None
) -> "ChatEvaluator":
    from rubricjudge.judging.evaluators.chat import ChatEvaluator

    if config.options.explain:
        raise InputError("explain is for embedded and verdict-only judges; others give a reason")
    per_call = config.criteria_per_call if isinstance(config.criteria_per_call, int) else None
    return ChatEvaluator(_client(config, resources, budget), per_call, config.options)


def cached_samples(
    model: Evaluator, endpoint: Endpoint | None, cache: CacheStore | None, samples: int
) -> list[CachedEvaluator]:
    replicas = {public_url(url) for url in endpoint.replicas} if endpoint else set()
    redactor = Redactor(endpoint)
    return [CachedEvaluator(model, cache, n, redactor, replicas) for n in range(1, samples + 1)]


def _judge(
    config: JudgeConfig, resources: Resources, budget: SpendingCap | None, view: Mapping[str, Any]
) -> CachingEvaluator:
    """One model's samples, or a group's members, combined; then any fit in front."""
    options, budget = config.options, budget or resources.budget(config)
    if config.members:
        voters = [_judge(member, resources, budget, view) for member in config.members]
        if any(a.settings == b.settings for a, b in combinations(voters, 2)):
            raise InputError(
                "one judge is there twice, and would repeat itself; use samples instead, "
                "or give different functions different names"
            )
    else:
        cache = resources.cache(config)
        model = _model(config, resources, budget, cache)
        if options.probe:
            options.probe.validate_judge({**model.settings, **view})
        endpoint = None if config.kind == "embedded" else config.endpoint()
        voters = [*cached_samples(model, endpoint, cache, options.samples)]
    if config.confidence is not None:
        whole: CachingEvaluator = Cascade(voters[0], voters[1], config.confidence)
    else:
        whole = Panel(voters, options.vote) if len(voters) > 1 else voters[0]
    if options.fit and not config.gives_probabilities:
        cure = "give it several samples, or make it verdict_only"
        raise InputError(f"{config.model} gives no probability to fit; {cure}")
    return CalibratedEvaluator(whole, options.fit, view) if options.fit else whole


def _model(
    config: JudgeConfig, resources: Resources, budget: SpendingCap | None, cache: CacheStore | None
) -> Evaluator:
    options, own_prompt = config.options, config.options.judge_prompt
    if options.examples and own_prompt and "guidelines" not in read_prompt(own_prompt):
        raise InputError(f"{own_prompt} has no {{{{ guidelines }}}}, where examples go; add it")
    if config.kind == "embedded":
        embedded = build_embedded(config, cache)[0]
        return WithoutTools(embedded, "the embedded judge", "give a chat model with --model")
    if options.probe:
        raise InputError(f"a probe is for the embedded judge, not {config.model}; remove it")
    if options.verdict_only:
        return _verdict_only(_client(config, resources, budget), options)
    return build_chat_evaluator(config, resources, budget)


def _client(config: JudgeConfig, resources: Resources, budget: SpendingCap | None) -> Client:
    return Client(config.endpoint(), budget, resources.limits(config), resources.transport(config))


def _verdict_only(client: Client, options: Options) -> Evaluator:
    from rubricjudge.judging.evaluators.probability import ProbabilityEvaluator
    from rubricjudge.judging.evaluators.server import ServerBackend

    backend = ServerBackend(client)
    evaluator = ProbabilityEvaluator(backend, explain=options.explain, prompt=options.judge_prompt)
    return WithoutTools(evaluator, "a verdict-only judge", "leave out --verdict-only")


def build_embedded(
    config: JudgeConfig, cache: CacheStore | None
) -> tuple["ProbabilityEvaluator", "LocalBackend"]:
    from rubricjudge.backends.local.backend import LocalBackend
    from rubricjudge.judging.evaluators.probability import ProbabilityEvaluator

    options, probe = config.options, config.options.probe
    if options.samples > 1:
        raise InputError("the embedded judge answers the same each time; leave out samples")
    if options.explain and probe:
        raise InputError("a probe stops the model before it could write; leave out explain")
    backend = LocalBackend(
        (config.model or "").partition(":")[2] or None,
        cache=cache,
        stop_early=options.stop_early,
        offline=options.offline,
    )
    evaluator = ProbabilityEvaluator(
        backend, explain=options.explain, prompt=options.judge_prompt, probe=probe
    )
    return evaluator, backend
