"""The readers, on tiny files written here, and how a set is split, sampled and fetched."""

import csv
import hashlib
import json
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rubricjudge.audit.sets import download, healthbench, kqa, mrbench, realsumm, summhay, ttcw
from rubricjudge.audit.sets.calibrate import load_set
from rubricjudge.audit.sets.labelled import LabelledSet
from rubricjudge.audit.sets.manifest import NAMES, File, Manifest, read_manifest
from rubricjudge.model.errors import InputError
from rubricjudge.model.label import Label
from rubricjudge.model.task import Task

TINY = Manifest(name="tiny", about="A test.", stored_judges=("old",))


@pytest.fixture(autouse=True)
def _nothing_is_downloaded(monkeypatch, tmp_path):
    monkeypatch.setenv("RUBRICJUDGE_DATA", str(tmp_path))


def as_json(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def answers(labelled):
    return [(label.criterion, label.label, label.rater) for label in labelled.labels]


def test_summhay_is_graded_and_a_missing_prediction_is_an_error(tmp_path):
    row = {
        "subtopic_id": "s",
        "summkey": "k",
        "subtopic": "tides",
        "summary": ["- The moon pulls.", "- Twice a day."],
        "reference_insights": [{"insight_id": id, "insight": "Tides."} for id in "ab"],
        "annotation": [
            {"insight_id": "b", "coverage": "not_covered"},
            {"insight_id": "a", "coverage": "fully_covered"},
        ],
        "predictions_old": [{"insight_id": "b", "coverage": "PARTIAL_COVERAGE"}],
    }
    read = summhay.read(TINY, [as_json(tmp_path / "s.json", [row])])
    assert (read.tasks[0].group, read.tasks[0].response) == ("s", "\n".join(row["summary"]))
    assert answers(read) == [("b", "not at all", None), ("a", "fully", None)]
    [grade] = read.stored["old"]
    assert [(v.status, v.value) for v in grade.verdicts] == [("error", None), ("unmet", 0.5)]
    assert grade.usage.cost is None


def test_realsumm_drops_blanks_and_tells_folders_apart(tmp_path):
    row = {"Input.eventId": "d1", "Input.summary_text": "A cat, it sat."}
    for slot in range(1, 17):
        row[f"Input.statement_{slot}"] = "A cat sat." if slot == 2 else "BLANK"
        row[f"Answer.S{slot}Answer"] = "p"
    files = [tmp_path / f"results_{family}_systems" / "bart.csv" for family in ("abs", "ext")]
    for path in files:
        path.parent.mkdir()
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, sorted(row))
            writer.writeheader()
            writer.writerows([row, {**row, "Answer.S2Answer": "n"}])
    read = realsumm.read(TINY, files)
    assert [(t.id, t.group) for t in read.tasks] == [("abs/bart/d1", "d1"), ("ext/bart/d1", "d1")]
    assert answers(read) == [("s2", "met", None), ("s2", "unmet", None)] * 2


def test_ttcw_keeps_links_from_live_judges_and_blocked_replies_are_errors(tmp_path, write_jsonl):
    stories = [
        {"story_idx": 0, "story_id": "0_Pro", "plot": "Rain.", "content": "https://a.invalid/b"},
        {"story_idx": 0, "story_id": "0_Bot", "plot": "Rain.", "content": "It rained."},
    ]
    votes = [
        {"story_id": story["story_id"], "ttcw_idx": 2, "expert_idx": 4, "binary_verdict": "Yes"}
        for story in stories
    ]
    replies = ["Yes, it does.", " no.", "Content Blocked", "Nothing to say"]
    rows = [{"id": f"story_0_Bot_test{n}", "response": r} for n, r in enumerate(replies, start=1)]
    files = [
        as_json(tmp_path / "ttcw_short_stories.json", stories),
        as_json(tmp_path / "ttcw_annotations.json", votes),
        write_jsonl(rows, "annotations_old.jsonl"),
    ]
    read = ttcw.read(TINY, files)
    statuses = [verdict.status for verdict in read.stored["old"][1].verdicts]
    assert statuses == ["met", "unmet", *["error"] * 12]
    live = read.with_text()
    assert [task.id for task in live.tasks] == [g.id for g in live.stored["old"]] == ["0_Bot"]
    assert answers(live) == [("test2", "met", "expert4")]
    assert "same pairs" in live.manifest.notes[-1]


def test_mrbench_has_a_penalty_and_keeps_a_repeated_dialogue_in_one_group(tmp_path):
    annotation = {
        "Revealing_of_the_Answer": "Yes (but the answer is incorrect)",
        "Coherence": "To some extent",
        "Tutor_Tone": "Neutral",
    }
    dialogue = {
        "conversation_id": "c",
        "conversation_history": "Student: 2 + 2 = 5",
        "Ground_Truth_Solution": "Not Available",
        "anno_llm_responses": {"Bot": {"response": "It is 3.", "annotation": annotation}},
    }
    read = mrbench.read(TINY, [as_json(tmp_path / "m.json", [dialogue, dialogue])])
    assert [(task.id, task.group) for task in read.tasks] == [("1/Bot", "c"), ("2/Bot", "c")]
    assert [each.id for each in read.tasks[0].rubric if each.weight < 0] == ["reveals"]
    assert read.tasks[0].reference is None
    assert [label.label for label in read.labels[:3]] == ["yes", "partly", "neutral"]


def test_kqa_gathers_an_answers_claims_and_requires_only_those_it_must_have(tmp_path):
    rows = [
        ",Question,llm_x,answer,claim,category_x,label_0,label_1,label_2",
        '0,Tea?,bot,"Yes,\nhot.",Tea is hot,Must_have,Entailment,Neutral,Entailment',
        "1,Milk?,other,No.,Milk is white,Must_have,Neutral,Neutral,Neutral",
        '2,Tea?,bot,"Yes,\nhot.",Tea is cold,Nice_to_have,Contradiction,Neutral,Neutral',
    ]
    (tmp_path / "k.csv").write_bytes("\n".join(rows).encode())
    read = kqa.read(TINY, [tmp_path / "k.csv"])
    tea, milk = read.tasks
    assert (tea.prompt, tea.response, tea.metadata) == ("Tea?", "Yes,\nhot.", {"model": "bot"})
    assert tea.group != milk.group
    assert [(c.tags, c.required) for c in tea.rubric] == [
        (("must_have",), True),
        (("nice_to_have",), False),
    ]
    assert answers(read)[1:4] == [
        ("c1", "unmet", "physician1"),
        ("c1", "met", "physician2"),
        ("c2", "unmet", "physician0"),
    ]


def test_healthbench_gathers_a_replys_rows_and_groups_by_conversation(write_jsonl):
    row = {
        "prompt": [{"role": "user", "content": "My knee hurts."}],
        "completion": "Rest it.",
        "rubric": "Advises rest",
        "binary_labels": [True, False],
        "anonymized_physician_ids": ["p1", "p2"],
        "category": "cluster:advice",
    }
    rows = [row, {**row, "completion": "Run."}, {**row, "rubric": "Asks since when"}]
    read = healthbench.read(TINY, [write_jsonl(rows)])
    assert [len(task.rubric) for task in read.tasks] == [2, 1]
    assert len({task.group for task in read.tasks}) == 1
    assert read.tasks[0].rubric[0].tags == ("cluster:advice",)
    assert answers(read)[:3] == [("c1", True, "p1"), ("c1", False, "p2"), ("c2", True, "p1")]


@pytest.mark.parametrize("name", NAMES)
def test_every_manifest_gives_credit_and_a_fair_dev_share(name):
    manifest = read_manifest(name)
    assert manifest.name == name
    assert manifest.credit
    assert manifest.licence
    assert all(file.url.startswith("https://") for file in manifest.files)
    if manifest.sizes.dev_pairs:
        assert 1 / 3 <= manifest.sizes.dev_pairs / manifest.sizes.pairs <= 0.55


def test_the_probes_are_as_their_manifest_says_and_are_sampled_in_pairs():
    whole = load_set("probes")
    sizes = whole.manifest.sizes
    assert (whole.pairs, len(whole.tasks)) == (sizes.pairs, sizes.tasks)
    assert load_set("probes", split="dev").pairs == sizes.dev_pairs
    assert whole.manifest.labelled_by == "model"
    sample = load_set("probes", split="test", limit=100)
    assert set(Counter(task.group for task in sample.tasks).values()) == {2}
    assert {t.metadata["kind"] for t in sample.tasks} == {t.metadata["kind"] for t in whole.tasks}


@pytest.fixture
def grid():
    tasks = [
        Task(id=f"{group}-{n}", group=group, response="x", rubric=["a", "b"])
        for group in range(20)
        for n in range(5)
    ]
    return LabelledSet(TINY, tasks, [Label(task.id, "c1", True) for task in tasks])


def test_splits_share_no_group_and_lose_no_task(grid):
    dev, test = (grid.part(split, None, 0) for split in ("dev", "test"))
    assert not {task.group for task in dev.tasks} & {task.group for task in test.tasks}
    assert len(dev.tasks) + len(test.tasks) == len(dev.labels) + len(test.labels) == 100


def test_a_limit_draws_whole_tasks_across_groups_by_seed(grid):
    sample = grid.part("all", 39, 0)
    assert sample.pairs == 40
    assert len({task.group for task in sample.tasks}) == 20
    assert [label.task_id for label in sample.labels] == [task.id for task in sample.tasks]
    assert sample.tasks == grid.part("all", 39, 0).tasks != grid.part("all", 39, 1).tasks
    assert grid.part("all", 10_000, 0).tasks == grid.tasks


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A manifest whose one file is on a loopback server, and that file."""
    monkeypatch.delenv("RUBRICJUDGE_DATA")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    source = tmp_path / "data.json"
    source.write_bytes(b"[]")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/data.json"
        file = File(path="in/data.json", url=url, sha256=hashlib.sha256(b"[]").hexdigest())
        yield TINY.model_copy(update={"files": (file,)}), source
        server.shutdown()


def test_a_file_is_downloaded_once_and_again_if_it_is_damaged(served):
    manifest, source = served
    [path] = download.fetch(manifest)
    path.write_bytes(b"[")
    assert download.fetch(manifest)[0].read_bytes() == b"[]"
    source.unlink()
    assert download.fetch(manifest) == [path]


def test_a_wrong_or_missing_download_is_refused_and_not_kept(served, tmp_path):
    manifest, source = served
    source.write_bytes(b"[1]")
    with pytest.raises(InputError, match="sha256"):
        download.fetch(manifest)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    source.unlink()
    with pytest.raises(InputError, match=r"couldn't download.*RUBRICJUDGE_DATA"):
        download.fetch(manifest)


def test_a_local_source_is_checked_too(tmp_path):
    with pytest.raises(InputError, match="is missing"):
        load_set("mrbench")
    path = tmp_path / "mrbench" / read_manifest("mrbench").files[0].path
    path.parent.mkdir(parents=True)
    path.write_text("[]")
    with pytest.raises(InputError, match="sha256"):
        load_set("mrbench")


def test_an_autorubric_dataset_brings_its_ground_truth(tmp_path):
    dataset = {
        "prompt": "Greet.",
        "rubric": [{"requirement": "Greets"}, {"requirement": "Is brief"}],
        "items": [
            {"submission": "Hi", "ground_truth": ["MET", "CANNOT_ASSESS"]},
            {"submission": "Go"},
        ],
    }
    read = load_set(as_json(tmp_path / "d.json", dataset))
    assert answers(read) == [("c1", "MET", None)]
    assert read.manifest.notes == ("Left out for having no label: 1 task.",)
    dataset["items"][0]["ground_truth"] = ["MET"]
    with pytest.raises(InputError, match="should list 2 labels"):
        load_set(as_json(tmp_path / "d.json", dataset))
