"""Which precision a local model computes in. Cache keys need this before torch is imported."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from rubricjudge.model.errors import InputError

_log = logging.getLogger("rubricjudge")

FULL = "full"
_VARIABLE = "RUBRICJUDGE_PRECISION"
_CPU_INFO = Path("/proc/cpuinfo")
# Device files that show a GPU: NVIDIA's, AMD's, and any under WSL.
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def find_precision() -> str:
    """`full`, or `int8 (torch VERSION)`.

    A torch without int8 falls back to full precision, so the version keeps those verdicts apart.
    """
    chosen = os.environ.get(_VARIABLE)
    if not chosen and _int8_is_fastest():
        _log.info("There is no GPU and the CPU lacks bfloat16, so the embedded judge uses int8.")
        chosen = "int8"
    if not chosen or chosen == FULL:
        return FULL
    if chosen != "int8":
        raise InputError(f"{_VARIABLE} is {chosen!r}; set it to int8 or full, or unset it")
    with suppress(metadata.PackageNotFoundError):
        return f"int8 (torch {metadata.version('torch')})"
    return chosen


def replayed_precision(model: str, cached: Sequence[str]) -> str:
    """For an offline run, which computes nothing: the one that the model's answers are cached in.

    Of several, it is the one that a live run on this machine would use.
    """
    chosen = os.environ.get(_VARIABLE, "")
    if re.fullmatch(r"int8 \(torch \S+\)", chosen):
        return chosen
    own, fitting = find_precision(), [each for each in cached if each.startswith(chosen)]
    if own in fitting or not fitting:
        return own
    if len(fitting) > 1:
        raise InputError(
            f"the cache has answers from {model} in several precisions; set {_VARIABLE} to the "
            f"one to replay: {_either(fitting)}"
        )
    return fitting[0]


def hint_on_a_miss(used: str, cached: Sequence[str]) -> str:
    if used in cached and len(cached) == 1:
        return ""
    others = _either([each for each in cached if each != used]) or "the one in the grades"
    return f". If it was given in another precision than {used!r}, set {_VARIABLE} to {others}"


def beside_an_answer(settings: Mapping[str, Any]) -> dict[str, str]:
    """What a cache's entry says of its precision, which can't be read back from its key."""
    return {"precision": settings["precision"]} if "precision" in settings else {}


def _either(precisions: Sequence[str]) -> str:
    return " or ".join(map(repr, precisions))


def _int8_is_fastest() -> bool:
    """True with AVX2, no bfloat16 and no GPU. Only on Linux can we tell that without torch."""
    try:
        flags = set(_CPU_INFO.read_bytes().split())
    except OSError:
        return False
    has_gpu = any(map(os.path.exists, _GPU_DEVICES))
    return b"avx2" in flags and b"avx512_bf16" not in flags and not has_gpu
