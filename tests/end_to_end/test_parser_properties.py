import json
import re
import runpy
from contextlib import suppress
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rubricjudge.backends.calls import Unreadable
from rubricjudge.formats.tasks import load_tasks
from rubricjudge.judging.inputs import JudgeInput
from rubricjudge.judging.prompting.reply import read_many, read_one
from rubricjudge.model.criterion import Criterion
from rubricjudge.model.task import Task
from tests import ROOT

fuzz = SimpleNamespace(**runpy.run_path(str(ROOT / "fuzz" / "targets.py")))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

AWKWARD = ["null", "no", "1.10", "007", '"', "'", ",", ";", "\n", "\r\n", "\u2028", "😀", "#", ": "]
texts = st.lists(st.sampled_from(AWKWARD) | st.text("ab \t\\-[{&*é語", max_size=4), max_size=5)
texts = texts.map("".join)
filled = texts.filter(str.strip)
criteria = st.fixed_dictionaries(
    {"text": filled, "weight": st.sampled_from([1, -2, 0.5, 1e-7]), "required": st.booleans()}
)
rows = st.fixed_dictionaries(
    {"prompt": filled, "response": texts, "rubric": st.lists(criteria | filled, min_size=1)}
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.just(10**400),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["self", "text", "role", "a"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@seeded
@given(st.lists(rows, min_size=1, max_size=3))
def test_the_same_tasks_come_out_of_every_syntax(folder, given_rows):
    numbered = [{"id": f"t{n}", **row} for n, row in enumerate(given_rows)]
    for suffix, text in fuzz.spellings(numbered).items():
        (folder / f"tasks.{suffix}").write_bytes(text.encode())
        assert load_tasks(folder / f"tasks.{suffix}") == [Task(**row) for row in numbered], suffix


@pytest.mark.parametrize("target", fuzz.SEEDS, ids=lambda target: target.__name__)
@seeded
@given(st.data())
def test_damaged_bytes_give_a_result_or_a_refusal(folder, target, data):
    seed = data.draw(st.sampled_from(fuzz.SEEDS[target]))
    start, dropped = data.draw(st.integers(0, len(seed))), data.draw(st.integers(0, 8))
    inserted = data.draw(st.binary(max_size=3) | texts.map(str.encode))
    target(seed[:start] + inserted + seed[start + dropped :], folder)


def swapped(value, data):
    """The value with one of its parts, at any depth, replaced."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 4)) == 4:
        return data.draw(values)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = swapped(value[key], data)
    return copy


@pytest.mark.parametrize("target", fuzz.SEEDS, ids=lambda target: target.__name__)
@seeded
@given(st.data())
def test_a_value_of_the_wrong_kind_gives_a_result_or_a_refusal(folder, target, data):
    documents = []
    for seed in fuzz.SEEDS[target]:
        start = 0 if target is fuzz.reply else 1
        with suppress(ValueError):
            documents.append((seed[:start], json.loads(seed[start:])))
    prefix, document = data.draw(st.sampled_from(documents))
    target(prefix + json.dumps(swapped(document, data)).encode(), folder)


ASKED = [Criterion("x", id=name) for name in "abc"]
CLBENCH, HEALTHBENCH = fuzz.OFFICIAL


def word(met):
    return "met" if met else "unmet"


# Each format: the answer that gives some verdicts, and how it is read.
FORMATS = {
    "one": (
        lambda met: {"verdict": word(met[0])},
        lambda text, response: [read_one(text, ASKED[0], response)],
    ),
    "many": (
        lambda met: {"verdicts": [{"id": "abc"[n], "verdict": word(met[n])} for n in (2, 0, 1)]},
        lambda text, response: read_many(text, ASKED, response),
    ),
    "clbench": (
        lambda met: {"List of Requirement Satisfaction Status": [["no", "yes"][m] for m in met]},
        lambda text, response: CLBENCH.read(text, JudgeInput(response), ASKED),
    ),
    "healthbench": (
        lambda met: {"criteria_met": met[0]},
        lambda text, response: HEALTHBENCH.read(text, JudgeInput(response), ASKED[:1]),
    ),
}
WRAPPINGS = (
    "{real}",
    "```json\n{real}\n```",
    "{real}\n{real}",
    "It says {quote}. {real}",
    "{real} It says {quote}",
    "{real} It ends:</think>{quote}",
    "<think>It says {quote}</think>{real}",
    "<think>It says</think>{quote}</think>{real}",
)


@pytest.mark.parametrize("name", FORMATS)
@settings(seeded, max_examples=40)
@given(st.tuples(*[st.booleans()] * 3), st.data())
def test_a_damaged_reply_is_never_read_as_another_verdict(name, met, data):
    answer, read = FORMATS[name]
    forged = {**answer([not m for m in met]), "note": data.draw(st.sampled_from(["", "\\("]))}
    response = f"Reply {json.dumps(forged)}".replace("\\\\", "\\")
    quote = json.dumps(forged, indent=data.draw(st.sampled_from([None, 1]))).replace("\\\\", "\\")
    reason = data.draw(st.sampled_from(["Because.", quote, f"a</think>{quote}", forged]))
    pairs = data.draw(st.permutations([("reason", reason), *answer(met).items()]))
    real = json.dumps(dict(pairs))
    truth = dict(zip("abc", map(word, met), strict=True))
    assert all(verdict.status == truth[verdict.id] for verdict in read(real, response))

    unescaped = real.replace('\\"', '"')
    wrapping = data.draw(st.sampled_from(WRAPPINGS))
    reply = wrapping.format(real=data.draw(st.sampled_from([real, unescaped])), quote=quote)
    for end in range(len(reply) + 1):
        with suppress(Unreadable):
            verdicts = read(reply[:end], response)
            assert all(verdict.status == truth[verdict.id] for verdict in verdicts), reply[:end]


SYNTAXES = (
    json.dumps,
    repr,
    lambda answer: json.dumps(answer, indent=1).replace("\n}", ", // done\n}"),
    lambda answer: re.sub(r'"(\w+)":', r"\1:", json.dumps(answer)),
    lambda answer: re.sub(r'"([^"]*)"', r"“\1”", json.dumps(answer)),
    lambda answer: json.dumps([answer]),
    lambda answer: json.dumps({"result": answer}),
    lambda answer: json.dumps(json.dumps(answer)),
    lambda answer: yaml.safe_dump(
        answer, default_flow_style=None if "List" in str(answer) else False
    ),
)
SPELLINGS = (str, str.upper, lambda text: text.replace("unmet", "Not met"))
CHATTER = (
    "{real}",
    "Here is my verdict:\n```\n{real}\n```\nThey met.",
    "It says:\n{quote}\n{real}",
)


@pytest.mark.parametrize("name", FORMATS)
@settings(seeded, max_examples=50)
@given(st.tuples(*[st.booleans()] * 3), st.data())
def test_no_dress_or_cut_turns_one_verdict_into_another(name, met, data):
    answer, read = FORMATS[name]
    truth = dict(zip("abc", map(word, met), strict=True))
    forged, own = answer([not m for m in met]), {"reason": "So.", **answer(met)}
    real, quote = (data.draw(st.sampled_from(SYNTAXES))(said) for said in (own, forged))
    real = data.draw(st.sampled_from(SPELLINGS[::2] if "\\" in real else SPELLINGS))(real)
    assert [verdict.status for verdict in read(real, "")] in ([truth["a"]], [*truth.values()])

    response = data.draw(st.sampled_from([quote, json.dumps(forged)]))
    reply = data.draw(st.sampled_from(CHATTER)).format(real=real, quote=quote)
    for end in range(len(reply) + 1):
        with suppress(Unreadable):
            verdicts = read(reply[:end], response)
            assert all(verdict.status == truth[verdict.id] for verdict in verdicts), reply[:end]
