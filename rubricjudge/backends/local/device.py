"""Which device a local model runs on, and in what precision."""

import logging
from functools import partial
from typing import Any

import torch
from rich.filesize import decimal
from torch import nn

from rubricjudge.backends.local import int8
from rubricjudge.backends.local.download import say
from rubricjudge.backends.local.store import Tensors, TensorStore
from rubricjudge.backends.local.worker import checkpoint

_log = logging.getLogger("rubricjudge")

# Weights are converted to float32 in blocks of this many, small enough to stay in the CPU's cache.
_BLOCK_WEIGHTS = 1 << 20


def place(network: Any) -> None:
    """Move a network to the best device, and have it compute in a type that is fast there.

    Where the hardware lacks the model's 16-bit type, float32 is several times faster. The weights
    then stay in 16 bits and are converted a block at a time as they are used, to save memory.
    """
    device = _best_device()
    if device == "cpu":
        _log.info("torch finds no GPU, so the embedded judge runs on the CPU.")
    network.to(device)
    if network.dtype == torch.float32:
        return
    scratch = torch.empty(_BLOCK_WEIGHTS, dtype=torch.float32, device=device)
    if _is_native(network.dtype, device):
        # Logits still need float32: bfloat16 rounds them to about 1/8, so close answers would tie.
        _widen(network.get_output_embeddings(), scratch)
    else:
        _log.info("%s is slow on %s, so the embedded judge uses float32.", network.dtype, device)
        for module in network.modules():
            _widen(module, scratch)


def place_in_int8(network: Any, store: TensorStore) -> None:
    """Have a network's linear layers compute in int8 on the CPU. The rest uses float32."""
    scratch = torch.empty(_BLOCK_WEIGHTS, dtype=torch.float32)
    head = network.get_output_embeddings()
    layers = {}
    for name, module in network.named_modules():
        if type(module) is nn.Linear and module is not head:
            layers[name] = module
        else:
            _widen(module, scratch)
    stored = {name: store.get(name) for name in layers}
    if not all(stored.values()):
        size = decimal(sum(layer.weight.numel() for layer in layers.values()))
        say(
            f"Converting the model to int8 once, into {store.folder} ({size}). "
            "You can delete that folder at any time."
        )
    for name, layer in layers.items():
        weights = stored[name] or _converted(name, layer, store)
        layer.forward = int8.Linear(weights, layer.bias)  # type: ignore[method-assign, assignment]
        layer.weight.data = torch.empty(0)


def _converted(name: str, layer: nn.Linear, store: TensorStore) -> Tensors:
    checkpoint()
    weights = int8.convert(layer.weight)
    store.put(name, weights)
    # The file's copy takes no memory that the system can't reclaim.
    return store.get(name) or weights


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _is_native(dtype: torch.dtype, device: str) -> bool:
    if dtype != torch.bfloat16:
        return device != "cpu"
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device == "mps":
        return bool(torch.backends.mps.is_macos_or_newer(14, 0))
    # torch has no public name for this in all the versions that we support.
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)())


def _widen(module: Any, scratch: torch.Tensor) -> None:
    """Make one module compute in float32. Its children are left as they are."""
    if type(module) is nn.Linear:
        module.forward = partial(_linear_in_blocks, module, scratch)  # type: ignore[method-assign]
    elif isinstance(module, nn.Embedding):
        module.register_forward_hook(lambda _module, _tokens, vectors: vectors.float())
    else:
        for parameter in module.parameters(recurse=False):
            parameter.data = parameter.data.float()


def _linear_in_blocks(
    layer: nn.Linear, scratch: torch.Tensor, inputs: torch.Tensor
) -> torch.Tensor:
    inputs = inputs.float()
    parts = []
    for block in layer.weight.split(_BLOCK_WEIGHTS // layer.in_features):  # type: ignore[no-untyped-call]
        widened = scratch[: block.numel()].view(block.shape).copy_(block)
        parts.append(nn.functional.linear(inputs, widened))
    outputs = torch.cat(parts, dim=-1)
    return outputs if layer.bias is None else outputs + layer.bias
