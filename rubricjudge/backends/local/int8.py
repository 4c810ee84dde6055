"""Linear layers in 8-bit integers, for x86 processors without bfloat16.

A few of a language model's activations are huge, and a scale that fits them would round the others
to almost nothing. So the activations are first multiplied by a Hadamard matrix, a rotation that
spreads each outlier over its neighbours, and each token gets its own scale. The weights get the
same rotation, which leaves the product unchanged.
"""

import math
import warnings
from functools import cache
from typing import Any

import torch

# Raise this when a change here or in `device` alters any number, so that stored ones lapse.
FORMAT = 1

_ROTATED_TOGETHER = 128
# Activations keep 7 bits: AVX2 adds pairs of products in 16 bits, which 8 could overflow.
_TOP_ACTIVATION, _ACTIVATION_ZERO = 63, 64
_TOP_WEIGHT, _WEIGHT_ZERO = 127, 128
# This many rows of weights stay in the CPU's cache while they are converted.
_ROWS_A_STEP = 256
# Packing a layer takes about as long as it saves in this many passes.
_PASSES_UNPACKED = 32


def is_supported() -> bool:
    """Whether torch's int8 operators, some deprecated, exist in this build and answer rightly."""
    inputs = torch.ones(1, 8)
    try:
        layer = Linear(convert(torch.eye(8)), None)
        answers = [layer(inputs) for _ in range(_PASSES_UNPACKED + 1)]
    except (AttributeError, RuntimeError):
        return False
    return torch.allclose(torch.cat(answers), inputs, atol=0.05)


@torch.no_grad()
def convert(weight: torch.Tensor) -> dict[str, torch.Tensor]:
    """A layer's weights as unsigned `integers`, with one of `scales` for each row."""
    integers = torch.empty(weight.shape, dtype=torch.uint8)
    scales = torch.empty(len(weight))
    for start in range(0, len(weight), _ROWS_A_STEP):
        step = slice(start, start + _ROWS_A_STEP)
        rows, row_scales = _levelled(weight[step], _TOP_WEIGHT)
        integers[step], scales[step] = rows.round_().add_(_WEIGHT_ZERO), row_scales[:, 0]
    if not scales.isfinite().all():
        raise ValueError("its weights hold NaN or infinity")
    return {"integers": integers, "scales": scales}


class Linear:
    """A replacement for `nn.Linear.forward`, on weights from `convert`.

    At first oneDNN multiplies the weights where they lie, which needs no preparation. A run that
    goes on has them packed for FBGEMM, which is several times faster on a few tokens. The two
    give the same numbers.
    """

    def __init__(self, weights: dict[str, torch.Tensor], bias: torch.Tensor | None) -> None:
        self._integers, self._scales = weights["integers"], weights["scales"].clone()
        self._bias = None if bias is None else bias.detach().float()
        self._passes = 0
        self._packed: Any = None

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        self._passes += 1
        multiply = self._by_onednn if self._passes <= _PASSES_UNPACKED else self._by_fbgemm
        rows, scales = _levelled(inputs.reshape(-1, inputs.shape[-1]), _TOP_ACTIVATION)
        # Each token is already scaled, so torch gets a fixed scale of 1 and no token affects
        # another. Integers can't hold NaN, but multiplying by the token's scale restores it.
        outputs = multiply(rows.round_()).mul_(scales).view(*inputs.shape[:-1], len(self._scales))
        return outputs if self._bias is None else outputs.add_(self._bias)

    def _by_onednn(self, rows: torch.Tensor) -> torch.Tensor:
        # oneDNN packs only its second operand, so the tokens go there and the weights go first.
        first = (self._integers, 1.0, _WEIGHT_ZERO)
        tokens = torch.ops.onednn.qlinear_prepack(rows.to(torch.int8), None)
        second = (tokens, torch.ones(1), torch.zeros(1, dtype=torch.int64))
        as_floats: Any = (None, 1.0, 0, torch.float32, "none", [], "")
        products = torch.ops.onednn.qlinear_pointwise(*first, *second, *as_floats)
        return torch.mul(products.T, self._scales, out=torch.empty(len(rows), len(products)))

    def _by_fbgemm(self, rows: torch.Tensor) -> torch.Tensor:
        if self._packed is None:
            self._packed = _packed(self._integers, self._scales)
            self._integers = torch.empty(0)
        multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
        outputs: torch.Tensor = multiply(rows, 1.0, _ACTIVATION_ZERO, self._packed)
        return outputs


def _packed(integers: torch.Tensor, scales: torch.Tensor) -> Any:
    signed = (integers - _WEIGHT_ZERO).view(torch.int8)
    zeros = torch.zeros(len(integers), dtype=torch.int64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Users can't act on torch's deprecation warning.
        quantised = torch._make_per_channel_quantized_tensor(signed, scales.double(), zeros, 0)
        return torch.ops.quantized.linear_prepack(quantised, None)


def _levelled(values: torch.Tensor, top: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Rotate each row and scale its largest magnitude to `top`. Also returns the divisors."""
    size = math.gcd(values.shape[-1], _ROTATED_TOGETHER)
    rows = (values.float().reshape(-1, size) @ _hadamard(size)).view(values.shape)
    peaks = torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True))
    scales = peaks.clamp_(min=1e-20) / top
    return rows.div_(scales), scales


@cache
def _hadamard(size: int) -> torch.Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), _hadamard(size // 2)) / math.sqrt(2)
