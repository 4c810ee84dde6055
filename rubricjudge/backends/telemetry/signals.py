"""Spans and events, sent through whatever OpenTelemetry the program has set up.

We never import OpenTelemetry: a program that set it up has already done so. It is looked for at
each use, because a judge may be made before that happens.
"""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

Attributes = Mapping[str, Any]  # Those that are None are left out.

_SCOPE = "rubricjudge"
_TRACE_API = ("opentelemetry.trace",)
_LOGS_API = ("opentelemetry.logs", "opentelemetry._logs")  # The second is its name before 1.46.

_log = logging.getLogger("rubricjudge")


def is_set_up() -> bool:
    return _tracer_provider() is not None or _logger_provider() is not None


class Span:
    """Records nothing if there is no tracer. No method raises."""

    def __init__(self, recording: Any = None) -> None:
        self._span = recording

    def describe(self, attributes: Callable[[], Attributes]) -> None:
        """`attributes` isn't called if the span was sampled out. An `error.type` fails it."""
        with never_raising():
            if self._span is None or not self._span.is_recording():
                return
            known = _known(attributes())
            message = known.pop("error.message", None)  # The conventions keep this in the status.
            self._span.set_attributes(known)
            if "error.type" in known:
                self._span.set_status(_module(_TRACE_API).StatusCode.ERROR, message)

    def event(self, name: str, attributes: Callable[[], Attributes]) -> None:
        """A log record, as the conventions ask. If only traces are collected, the span has it."""
        with never_raising():
            if logger := _event_logger(name):
                logger.emit(event_name=name, attributes=_known(attributes()))
            elif self._span is not None and self._span.is_recording():
                self._span.add_event(name, _known(attributes()))


@contextmanager
def span(name: str, attributes: Callable[[], Attributes], kind: str = "INTERNAL") -> Iterator[Span]:
    """A child of the current span, which is itself the current one inside the block."""
    ending, started = ExitStack(), None
    with never_raising():
        if (provider := _tracer_provider()) is not None:
            trace = _module(_TRACE_API)
            started = provider.get_tracer(_SCOPE).start_span(
                name, kind=trace.SpanKind[kind], attributes=_known(attributes())
            )
            ending.enter_context(trace.use_span(started, end_on_exit=True))
    try:
        yield Span(started)
    finally:
        # Closed apart from any exception, whose message OpenTelemetry would record.
        with never_raising():
            ending.close()


@contextmanager
def never_raising() -> Iterator[None]:
    """A broken exporter or processor mustn't fail a grade."""
    try:
        yield
    except Exception as error:
        _log.debug("OpenTelemetry failed with %s", type(error).__name__)


def _event_logger(event: str) -> Any:
    if (provider := _logger_provider()) is None:
        return None
    logger = provider.get_logger(_SCOPE)
    # `opentelemetry-instrument` makes a provider even when no logs are exported.
    return logger if not hasattr(logger, "enabled") or logger.enabled(event_name=event) else None


def _tracer_provider() -> Any:
    return _provider(_TRACE_API, "get_tracer_provider")


def _logger_provider() -> Any:
    return _provider(_LOGS_API, "get_logger_provider")


def _provider(api: tuple[str, ...], getter: str) -> Any:
    if (module := _module(api)) is None:
        return None
    try:
        provider = getattr(module, getter)()
    except Exception:  # Half imported by another thread, or told to load what doesn't exist.
        return None
    # Until one is set, the API gives a stand-in.
    return None if type(provider).__name__.startswith(("Proxy", "NoOp")) else provider


def _module(names: tuple[str, ...]) -> Any:
    for name in names:
        if name in sys.modules:
            return sys.modules[name]
    return None


def _known(attributes: Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
