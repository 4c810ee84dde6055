"""Which precision a local model computes in. Cache keys need this before torch is imported."""

import logging
import os
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from rubricjudge.model.errors import InputError

_log = logging.getLogger("rubricjudge")

FULL = "full"
_VARIABLE = "RUBRICJUDGE_PRECISION"
_CPU_INFO = Path("/proc/cpuinfo")
# Device files that show a GPU: NVIDIA's, AMD's, and any under WSL.
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def find_precision(*, offline: bool = False) -> str:
    """`full`, or `int8 (torch VERSION)`.

    A torch without int8 falls back to full precision, so the version keeps those verdicts apart.
    An `offline` run computes nothing, so it may name the version of another machine.
    """
    chosen = os.environ.get(_VARIABLE)
    if offline and chosen and re.fullmatch(r"int8 \(torch \S+\)", chosen):
        return chosen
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


def _int8_is_fastest() -> bool:
    """True with AVX2, no bfloat16 and no GPU. Only on Linux can we tell that without torch."""
    try:
        flags = set(_CPU_INFO.read_bytes().split())
    except OSError:
        return False
    has_gpu = any(map(os.path.exists, _GPU_DEVICES))
    return b"avx2" in flags and b"avx512_bf16" not in flags and not has_gpu
