"""The embedded judge in int8: its results are close to full precision's, and cached apart."""

import pytest
import torch

from rubricjudge.backends.calls import Question
from rubricjudge.backends.local import int8, model, precision
from rubricjudge.backends.local.backend import LocalBackend
from rubricjudge.backends.local.download import find_source
from rubricjudge.model.errors import InputError
from tests import SMALL_MODEL

pytestmark = pytest.mark.usefixtures("small_model")
SMALL = find_source(SMALL_MODEL)
QUESTION = Question(["Is grass green? Answer Yes or No."], ["Yes", "No"])

needs_int8 = pytest.mark.skipif(not int8.is_supported(), reason="torch has no int8 here")


def in_int8(layer):
    return int8.Linear(int8.convert(layer.weight), layer.bias)


@needs_int8
@pytest.mark.parametrize("width", [576, 2048])
def test_outliers_and_loud_tokens_spoil_no_other_value(width):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(width, 300).requires_grad_(False), torch.randn(1, 4, width)
    inputs[..., 7] = 100
    layer.weight[:, 7] = 0
    inputs[0, 0] *= 1000
    exact, ours = layer(inputs), in_int8(layer)(inputs)
    assert ((ours - exact).norm(dim=-1) / exact.norm(dim=-1)).max() < 0.1


@pytest.fixture(params=[1, 0], ids=["unpacked", "packed"])
def _either_kernel(request, monkeypatch):
    monkeypatch.setattr(int8, "_PASSES_UNPACKED", request.param)


@needs_int8
@pytest.mark.parametrize("tokens", [1, 200])
def test_packing_changes_no_number(monkeypatch, tokens):
    monkeypatch.setattr(int8, "_PASSES_UNPACKED", 1)
    torch.manual_seed(0)
    layer, inputs = in_int8(torch.nn.Linear(2048, 300)), torch.randn(1, tokens, 2048)
    unpacked = layer(inputs)
    assert layer._packed is None
    assert torch.equal(layer(inputs), unpacked)
    assert layer._packed is not None


@needs_int8
@pytest.mark.usefixtures("_either_kernel")
def test_the_largest_integers_do_not_overflow():
    # The rotation spreads a lone value evenly, so every integer is at the end of its range.
    lone = torch.eye(128)[:1] * torch.tensor([[1.0], [-1.0]])
    products = int8.Linear(int8.convert(lone), None)(lone)
    assert products.flatten().tolist() == pytest.approx([1, -1, -1, 1], rel=1e-5)


@needs_int8
@pytest.mark.usefixtures("_either_kernel")
def test_nan_and_zero_pass_through():
    layer, inputs = torch.nn.Linear(64, 8, bias=False), torch.zeros(2, 64)
    inputs[1, 3] = float("nan")
    zero, nan = in_int8(layer)(inputs)
    assert zero.eq(0).all()
    assert nan.isnan().all()
    layer.weight.data[0, 0] = float("nan")
    with pytest.raises(ValueError, match="NaN"):
        in_int8(layer)


@needs_int8
def test_a_model_in_int8_is_close_to_full_precision():
    exact = model.load(SMALL, "full").read([QUESTION])[0].value.chances
    ours = model.load.__wrapped__(SMALL, "int8").read([QUESTION])[0].value.chances
    assert ours != exact
    assert ours == pytest.approx(exact, abs=0.1)


def test_without_the_operators_it_says_so_and_runs_at_full_precision(monkeypatch, capsys, caplog):
    caplog.set_level("INFO", "rubricjudge")
    monkeypatch.delattr(torch, "_make_per_channel_quantized_tensor", raising=False)
    exact = model.load(SMALL, "full").read([QUESTION])[0].value.chances
    ours = model.load.__wrapped__(SMALL, "int8").read([QUESTION])[0].value.chances
    assert ours == pytest.approx(exact, abs=0.03)
    assert "runs at full precision" in capsys.readouterr().err
    assert "runs at full precision" in caplog.text


def test_precision_is_in_the_settings_that_key_the_cache(monkeypatch):
    monkeypatch.setenv("RUBRICJUDGE_PRECISION", "full")
    assert LocalBackend(None).settings["precision"] == "full"
    monkeypatch.setenv("RUBRICJUDGE_PRECISION", "int8")
    assert LocalBackend(None).settings["precision"].startswith("int8 (torch 2")
    monkeypatch.setenv("RUBRICJUDGE_PRECISION", "int4")
    with pytest.raises(InputError, match="int8 or full"):
        LocalBackend(None)


@pytest.mark.parametrize(
    ("flags", "gpu", "expected"),
    [
        ("sse2 avx2", False, "int8"),
        ("sse2 avx2", True, "full"),
        ("avx2 avx512_bf16", False, "full"),
        ("asimd", False, "full"),
        (None, False, "full"),
    ],
)
def test_int8_is_chosen_only_where_nothing_is_faster(monkeypatch, tmp_path, flags, gpu, expected):
    monkeypatch.delenv("RUBRICJUDGE_PRECISION", raising=False)
    monkeypatch.setattr(precision, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(precision, "_GPU_DEVICES", [tmp_path] if gpu else [])
    if flags:
        (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    assert precision.find_precision().split()[0] == expected
