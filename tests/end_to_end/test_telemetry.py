"""Spans and evaluation events, as the real OpenTelemetry SDK receives them."""

import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry import logs, trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from rubricjudge import Judge
from rubricjudge.backends.telemetry.content import input_messages
from rubricjudge.testing import FakeReply

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
KEY = "key-0123456789abcdef"


class Collected:
    def __init__(self):
        self._spans, self._logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
        self.span_processor = SimpleSpanProcessor(self._spans)
        self.log_processor = SimpleLogRecordProcessor(self._logs)
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.loggers = LoggerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(self.span_processor)
        self.loggers.add_log_record_processor(self.log_processor)

    def spans(self, start=""):
        return [span for span in self._spans.get_finished_spans() if span.name.startswith(start)]

    def events(self):
        return [each.log_record for each in self._logs.get_finished_logs()]

    def spans_text(self):
        return "".join(span.to_json() for span in self.spans())

    def events_text(self):
        return "".join(each.to_json() for each in self._logs.get_finished_logs())


@pytest.fixture
def otel(monkeypatch):
    """The global providers can be set only once in a process, so their getters are replaced."""
    collected = Collected()
    monkeypatch.delenv(CAPTURE, raising=False)
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: collected.tracers)
    monkeypatch.setattr(logs, "get_logger_provider", lambda: collected.loggers)
    return collected


def results(events):
    names = ("name", "score.value", "score.label")
    return [
        tuple(event.attributes.get(f"gen_ai.evaluation.{name}") for name in names)
        for event in events
    ]


def test_a_request_is_a_client_span(otel, fake):
    fake.script = [FakeReply(input_tokens=900, cached_tokens=600, output_tokens=20)]
    params = {"temperature": 0, "max_tokens": 50}
    fake.judge(options={"params": params}).grade("an apple", ["Names apple"])
    (span,) = otel.spans("chat")
    assert (span.name, span.kind) == ("chat fake", SpanKind.CLIENT)
    assert span.status.status_code == StatusCode.UNSET
    assert dict(span.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "fake",
        "gen_ai.request.temperature": 0.0,
        "gen_ai.request.max_tokens": 50,
        "gen_ai.output.type": "json",
        "gen_ai.response.model": "fake",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 900,
        "gen_ai.usage.cache_read.input_tokens": 600,
        "gen_ai.usage.output_tokens": 20,
        "server.address": "127.0.0.1",
        "server.port": int(fake.url.split(":")[2].split("/")[0]),
    }


def test_every_gen_ai_name_is_in_the_conventions(otel, fake, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    params = dict.fromkeys(("top_p", "seed", "frequency_penalty", "presence_penalty"), 1)
    fake.judge(options={"params": params}).grade("an apple", ["Names apple"])
    used = {name for each in (*otel.spans(), *otel.events()) for name in each.attributes}
    ours = {name for name in used if name.startswith("gen_ai.")}
    assert len(ours) > 15
    assert ours <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


def test_litellms_route_names_the_provider(otel, fake):
    judge = fake.judge(model="gemini/gemini-2.5-pro", api_key=KEY, options={"backend": "litellm"})
    assert judge.grade("an apple", ["Names apple"]).passed
    assert otel.spans("chat")[0].attributes["gen_ai.provider.name"] == "gcp.gemini"


def test_each_retry_is_a_span_with_its_fault(otel, fake):
    fake.script = [FakeReply(status=429), FakeReply(status=500), FakeReply(drop=True)]
    assert fake.judge().grade("an apple", ["Names apple"]).passed
    spans = otel.spans("chat")
    kinds = [span.attributes.get("error.type") for span in spans]
    assert kinds == ["rate_limit", "server", "connection", None]
    assert [span.status.is_ok for span in spans] == [False, False, False, True]
    assert otel.spans("grade")[0].status.is_ok


def test_a_request_that_times_out_says_so(otel, fake):
    fake.script = [FakeReply(hang=True)]
    fake.judge(options={"timeout": 1, "retries": 0}).grade("an apple", ["Names apple"])
    assert otel.spans("chat")[0].attributes["error.type"] == "timeout"


@pytest.mark.parametrize("way", ["sync", "async"])
def test_requests_nest_under_their_task_and_tasks_under_the_caller(otel, fake, way):
    judge = fake.judge()
    tasks = [
        {"id": str(n), "response": f"{n} apples", "rubric": [f"Has {i}" for i in range(n)]}
        for n in (1, 2, 3)
    ]
    with otel.tracers.get_tracer("app").start_as_current_span("caller") as caller:
        judge.grade_many(tasks) if way == "sync" else asyncio.run(judge.agrade_many(tasks))
        assert trace.get_current_span() is caller
    assert len(otel.spans("grade")) == 3
    for task in otel.spans("grade"):
        criteria, own = int(task.attributes["rubricjudge.task.id"]), task.context.span_id
        assert task.parent.span_id == caller.context.span_id
        assert sum(span.parent.span_id == own for span in otel.spans("chat")) == criteria
        assert sum(event.span_id == own for event in otel.events()) == criteria


def test_a_functions_own_spans_nest_under_the_request(otel):
    def gateway(messages):
        with otel.tracers.get_tracer("app").start_as_current_span("gateway"):
            return '{"verdict": "met"}'

    Judge.from_function(gateway, name="mine", cache=False).grade("an apple", ["Names apple"])
    (request,), (inner,) = otel.spans("chat"), otel.spans("gateway")
    assert inner.parent.span_id == request.context.span_id
    assert "gen_ai.usage.input_tokens" not in request.attributes  # unknown, not 0


def test_each_verdict_is_an_event_also_from_the_cache(otel, fake):
    judge = fake.judge(cache=True)
    for _ in range(2):
        judge.grade("an apple", ["Names apple", {"id": "pear", "text": "Names pear"}])
    assert len(otel.spans("chat")) == 2
    assert {event.event_name for event in otel.events()} == {"gen_ai.evaluation.result"}
    assert results(otel.events()) == [("c1", 1, "met"), ("pear", 0, "unmet")] * 2
    task = otel.spans("grade")[1]
    assert task.attributes["rubricjudge.score"] == 0.5
    assert not task.events  # They would be counted twice.


def test_an_error_verdict_has_a_type_and_no_score(otel, fake):
    fake.script = [FakeReply(refusal="No.")]
    fake.judge().grade("an apple", ["Names apple"])
    assert results(otel.events()) == [("c1", None, "error")]
    assert otel.events()[0].attributes["error.type"] == "refusal"
    (task,) = otel.spans("grade")
    assert task.status.status_code == StatusCode.ERROR
    assert "rubricjudge.score" not in task.attributes


@pytest.mark.parametrize("provider", [logs.NoOpLoggerProvider, LoggerProvider])
def test_events_go_on_the_span_when_no_logs_are_exported(otel, fake, provider):
    otel.loggers = provider()
    fake.judge().grade("an apple", ["Names apple"])
    assert results(otel.spans("grade")[0].events) == [("c1", 1, "met")]


def test_events_need_no_tracer(otel, fake):
    otel.tracers = trace.NoOpTracerProvider()
    fake.judge().grade("an apple", ["Names apple"])
    assert results(otel.events()) == [("c1", 1, "met")]


def grade_private_text(fake, echo=""):
    """One verdict and one error. Every text starts with PRIVATE, and the server adds `echo`."""
    said = {"reason": f"PRIVATE-reason {echo}", "evidence": ["PRIVATE-response"]}
    verdict = FakeReply(text=json.dumps({**said, "verdict": "PRIVATE-high"}))
    error = FakeReply(status=400, error=f"PRIVATE-error {echo}")
    fake.script = lambda request: error if "PRIVATE-other" in request.text else verdict
    levels = {"PRIVATE-low": 0, "PRIVATE-high": 1}
    rubric = [{"text": "PRIVATE-criterion", "levels": levels}, "PRIVATE-other"]
    judge = fake.judge(
        api_key=KEY,
        base_url=f"{fake.url}?token={KEY}-query",
        options={"params": {"extra_headers": {"X-Gateway": f"{KEY}-header"}}},
    )
    grade = judge.grade("PRIVATE-response", rubric, prompt=f"PRIVATE-prompt {echo}")
    assert [verdict.status for verdict in grade.verdicts] == ["met", "error"]


@pytest.mark.parametrize(
    ("setting", "in_spans", "in_events"),
    [
        (None, False, False),
        ("false", False, False),
        ("NO_CONTENT", False, False),
        ("SPAN_ONLY", True, False),
        ("event_only", False, True),
        ("SPAN_AND_EVENT", True, True),
        ("true", True, True),
    ],
)
def test_text_goes_only_where_it_was_asked_for(
    otel, fake, monkeypatch, setting, in_spans, in_events
):
    if setting:
        monkeypatch.setenv(CAPTURE, setting)
    grade_private_text(fake)
    assert (len(otel.spans()), len(otel.events())) == (3, 2)
    for word in ("", "prompt", "response", "criterion", "reason", "error"):
        assert (f"PRIVATE-{word}" in otel.spans_text()) == in_spans
    for word in ("", "criterion", "high", "reason", "error"):
        assert (f"PRIVATE-{word}" in otel.events_text()) == in_events


def test_keys_stay_out_even_when_text_is_recorded(otel, fake, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    grade_private_text(fake, echo=KEY)
    for text in (otel.spans_text(), otel.events_text()):
        assert "PRIVATE-reason [hidden]" in text
        assert KEY not in text


def test_an_agents_messages_take_the_conventions_shape():
    call = {"id": "1", "function": {"name": "read", "arguments": '{"file": "a"}'}}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Look \ud83d"}, image]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "words"},
    ]
    assert [message["parts"] for message in json.loads(input_messages(messages))] == [
        [{"type": "text", "content": "Look ?"}, {"type": "image"}],
        [{"type": "tool_call", "id": "1", "name": "read", "arguments": '{"file": "a"}'}],
        [{"type": "tool_call_response", "id": "1", "response": "words"}],
    ]


@pytest.mark.parametrize(
    ("part", "method"),
    [
        ("tracers", "get_tracer"),
        ("span_processor", "on_start"),
        ("span_processor", "on_end"),
        ("_spans", "export"),
        ("log_processor", "on_emit"),
        ("_logs", "export"),
    ],
)
def test_broken_telemetry_fails_no_grade(otel, fake, monkeypatch, part, method):
    calls = []

    def broken(*arguments, **named):
        calls.append(method)
        raise RuntimeError("the collector is down")

    monkeypatch.setattr(getattr(otel, part), method, broken)
    assert fake.judge().grade("an apple", ["Names apple"]).passed
    assert calls and len(fake.requests) == 1


def test_it_is_not_imported_by_us_and_may_be_set_up_after_the_judge(fake):
    program = f"""
import sys
from rubricjudge import Judge

judge = Judge("fake", base_url="{fake.url}", cache=False)
judge.grade("an apple", ["Names apple"])
assert not [name for name in sys.modules if name.startswith("opentelemetry")]

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from rubricjudge.backends.telemetry.signals import is_set_up

assert not is_set_up()
provider = TracerProvider()
exporter = ConsoleSpanExporter(formatter=lambda span: span.name + ";")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
judge.grade("an apple", ["Names apple"])
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("chat fake;grade;", "")
