"""What an int8 start keeps on disk saves work, and never changes an answer."""

import os
import shutil
from types import SimpleNamespace

import pytest
import torch
import transformers

from rubricjudge.backends.calls import Question
from rubricjudge.backends.local import int8, model, store
from rubricjudge.backends.local.download import fetch, find_source
from tests import SMALL_MODEL

pytestmark = pytest.mark.skipif(not int8.is_supported(), reason="torch has no int8 here")
QUESTION = Question(["Is snow white?", "Yes", "Is grass red?"], ["Yes", "No"])
STOPPED = QUESTION._replace(layer=1)


@pytest.fixture(scope="module")
def tokenizer(small_model):
    return transformers.AutoTokenizer.from_pretrained(fetch(find_source(SMALL_MODEL)))


def save_network(folder, tokenizer, seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), num_attention_heads=2, initializer_range=0.3, **sizes
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


@pytest.fixture
def folder(tmp_path, tokenizer):
    save_network(tmp_path / "model", tokenizer, seed=0)
    tokenizer.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def kept(monkeypatch, tmp_path):
    monkeypatch.setenv("RUBRICJUDGE_WEIGHTS_DIR", str(tmp_path / "kept"))
    return tmp_path / "kept"


@pytest.fixture
def run(folder, kept):
    """Load the model as a new process would, and ask it one question."""

    def run(question=QUESTION):
        loaded = model.load.__wrapped__(find_source(str(folder)), "int8")
        return loaded.read([question], may_stop=True)[0]

    return run


def files_in(kept):
    return {path: path.stat().st_ino for path in kept.glob("*/*")}


def test_a_second_start_converts_nothing_and_skips_the_examples(run, kept, tokenizer, capsys):
    first, files = run(), files_in(kept)
    # Two layers, each with four matrices of 32 x 32 and three of 32 x 64.
    assert f"into {next(kept.iterdir())} (20.5 kB)" in capsys.readouterr().err
    second = run()
    assert (files_in(kept), capsys.readouterr().err) == (files, "")
    assert second.value == first.value
    last_turn = tokenizer.encode("Is grass red?<|im_end|>\n<|im_start|>assistant\n")
    assert first.usage.cached_input_tokens == 0
    assert second.usage.input_tokens - second.usage.cached_input_tokens == len(last_turn)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (QUESTION, Question(["Is coal white?", "No", "Is grass red?"], ["Yes", "No"])),
        (QUESTION, Question(["Is grass red?"], ["Yes", "No"])),
        (STOPPED, QUESTION),
        (QUESTION, STOPPED),
        (STOPPED, STOPPED),
    ],
)
def test_an_earlier_prompt_or_depth_changes_no_answer(run, kept, earlier, later):
    expected = run(later).value
    shutil.rmtree(kept)
    run(earlier)
    assert run(later).value == expected


def test_new_weights_of_the_same_size_and_date_replace_the_old(run, kept, folder, tokenizer):
    old, names = run().value, files_in(kept).keys()
    dates = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    save_network(folder, tokenizer, seed=1)
    for path, date in dates.items():
        os.utime(path, ns=(date, date))
    new = run().value
    assert files_in(kept).keys() == names
    shutil.rmtree(kept)
    assert old != new == run().value


def test_a_config_edited_to_the_same_size_and_date_is_noticed(run, kept, folder):
    old, path = run().value, folder / "config.json"
    date = path.stat().st_mtime_ns
    path.write_text(path.read_text().replace("1e-06", "1e-01"))
    os.utime(path, ns=(date, date))
    new = run().value
    shutil.rmtree(kept)
    assert old != new == run().value


@pytest.mark.parametrize("size", [None, 10, 100, 1000], ids=["gone", "less", "same", "more"])
def test_a_file_that_another_process_changes_as_it_opens_is_not_read(kept, monkeypatch, size):
    ours, theirs = (store.TensorStore(kept, identity) for identity in ("ours", "theirs"))
    ours.put("layer", {"numbers": torch.zeros(100)})
    from_file = torch.UntypedStorage.from_file

    def after_the_change(*args, **options):
        if size:
            theirs.put("layer", {"numbers": torch.ones(size)})
        else:
            shutil.rmtree(kept)
        return from_file(*args, **options)

    monkeypatch.setattr(torch.UntypedStorage, "from_file", after_the_change)
    found = ours.get("layer")
    assert found is None or found["numbers"].eq(0).all()


@pytest.mark.parametrize("change", ["config", "format"])
def test_an_edited_config_or_a_new_format_starts_afresh(run, folder, monkeypatch, capsys, change):
    run()
    capsys.readouterr()
    if change == "config":
        transformers.AutoConfig.from_pretrained(folder, rms_norm_eps=0.1).save_pretrained(folder)
    else:
        monkeypatch.setattr(int8, "FORMAT", int8.FORMAT + 1)
    assert run().usage.cached_input_tokens == 0
    assert "Converting" in capsys.readouterr().err


def test_files_that_were_cut_short_are_made_again(run, kept):
    expected = run().value
    for path in files_in(kept):
        path.write_bytes(path.read_bytes()[:-10])
    assert run().value == expected
    assert run().usage.cached_input_tokens > 0


@pytest.mark.parametrize("fault", ["full", "unwritable"])
def test_a_disk_that_takes_nothing_is_reported_once(run, kept, monkeypatch, capsys, fault):
    expected = run().value
    shutil.rmtree(kept)
    if fault == "full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    else:
        kept.touch()
    assert run().value == expected
    assert capsys.readouterr().err.count("Can't write") == 1
    assert not files_in(kept)


def test_an_interrupted_write_leaves_no_part_and_the_next_run_goes_on(run, kept, monkeypatch):
    save_file = store.save_file

    def interrupt_the_third(tensors, path, header):
        save_file(tensors, path, header)
        if len(list(kept.glob("*/*.safetensors"))) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "save_file", interrupt_the_third)
        run()
    finished = files_in(kept)
    assert len(finished) == 2
    run()
    assert finished.items() < files_in(kept).items()
