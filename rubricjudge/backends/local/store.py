"""Keeps on disk what a model computes at every start. Losing any of it costs only time."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from rubricjudge.backends.local.download import say
from rubricjudge.model.hashing import cache_key, short_hash

Tensors = dict[str, torch.Tensor]

_VARIABLE = "RUBRICJUDGE_WEIGHTS_DIR"
# Grades and cached verdicts may need the same disk, and they matter more.
_BYTES_LEFT_FREE = 10**9


class TensorStore:
    """A folder of safetensors files for the model at `origin`.

    Each file's header has a hash of `identity` and of the file's own `key`. A file with another
    hash isn't read, and is overwritten, so an edited model leaves nothing behind.
    """

    def __init__(self, origin: Path, identity: object) -> None:
        root = os.environ.get(_VARIABLE) or platformdirs.user_cache_path("rubricjudge") / "weights"
        self.folder = Path(root).expanduser() / short_hash(str(origin))
        self._identity = cache_key(identity)
        self._writable = True

    def get(self, name: str, key: object = None) -> Tensors | None:
        """The tensors are memory-mapped, so those that are never used are never read."""
        path = self.folder / f"{name}.safetensors"
        try:
            before = path.stat()
            with safe_open(path, framework="pt") as file:
                if file.metadata() != self._header(name, key):
                    return None
                tensors = {part: file.get_tensor(part) for part in file.keys()}  # noqa: SIM118
            # safetensors opens the path once for the header and again for the numbers, and
            # another process may replace the file in between.
            return tensors if os.path.samestat(before, path.stat()) else None
        except (OSError, SafetensorError, RuntimeError):  # torch raises the last if it can't map
            return None

    def put(self, name: str, tensors: Tensors, key: object = None) -> None:
        """After one failure, which it reports, it writes no more."""
        try:
            if self._writable:
                self._write(f"{name}.safetensors", tensors, self._header(name, key))
        except (OSError, SafetensorError) as error:
            self._writable = False
            say(
                f"Can't write to {self.folder} ({error}), so the next start will be slow too. "
                f"{_VARIABLE} names another folder."
            )

    def _header(self, name: str, key: object) -> dict[str, str]:
        return {"key": cache_key(self._identity, name, key)}

    def _write(self, file_name: str, tensors: Tensors, header: dict[str, str]) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        size = sum(tensor.nbytes for tensor in tensors.values())
        if shutil.disk_usage(self.folder).free < size + _BYTES_LEFT_FREE:
            raise OSError("the disk is nearly full")
        with TemporaryDirectory(dir=self.folder) as scratch:
            draft = Path(scratch, file_name)
            save_file(tensors, draft, header)
            # Otherwise a power cut could leave a whole header in front of missing numbers.
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(self.folder / file_name)
