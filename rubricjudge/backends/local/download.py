"""Finds a local model's files, and downloads them. Naming a model imports nothing heavy."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rubricjudge.backends.local.worker import checkpoint
from rubricjudge.model.errors import InputError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
_PINNED = {DEFAULT_MODEL: "fcdab600285a1a9288ed2b08a38e2499bb9cca79"}

# No code and no pickles: neither is ever fetched or loaded.
_NEEDED = ("*.json", "*.jinja", "merges.txt", "tokenizer.model", "model*.safetensors")
_PROGRESS_SECONDS = 5
# Its arguments are the call's options and our import path. It prints any error on stdout, and
# exits when its stdin closes, so that it doesn't outlive us if we are killed.
_DOWNLOAD_SCRIPT = """
import sys
sys.path[:] = sys.argv[2:]
import json, os, threading, huggingface_hub
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
try:
    huggingface_hub.snapshot_download(**json.loads(sys.argv[1]))
except Exception as error:
    print(str(error)[:1000])
    sys.exit(1)
"""


@dataclass(frozen=True)
class Source:
    """A model on the hub or in a `folder`. A folder's `revision` is a fingerprint of its files."""

    name: str
    revision: str
    folder: Path | None = None


def find_source(model: str | None) -> Source:
    """Read a folder's path, or a hub name with an optional `@revision`."""
    if model is None:
        return Source(DEFAULT_MODEL, _PINNED[DEFAULT_MODEL])
    if not model.strip():
        raise InputError("local: needs a Hugging Face name or a folder after the colon")
    folder = Path(model).expanduser()
    if folder.is_dir():
        return Source(model, fingerprint(folder), folder.resolve())
    name, _, revision = model.partition("@")
    return Source(name, revision or _PINNED.get(name, "main"))


def fetch(source: Source) -> Path:
    """The folder that holds the model. A complete copy on disk needs no network."""
    if source.folder:
        return source.folder
    if source.name.startswith((".", "/", "~")) or source.name.count("/") > 1:
        raise FileNotFoundError("there is no such folder")
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    options: dict[str, Any] = {
        "repo_id": source.name,
        "revision": source.revision,
        "cache_dir": str(constants.HF_HUB_CACHE),
        "allow_patterns": list(_NEEDED),
        "ignore_patterns": ["*/*"],
    }
    with suppress(LocalEntryNotFoundError):  # Not in the cache, or only part of it is.
        folder = Path(snapshot_download(**options, local_files_only=True))
        if not _missing_file(folder):
            return folder
    say(f"Downloading {source.name} once, into {constants.HF_HUB_CACHE}")
    _download(options)
    folder = Path(snapshot_download(**options, local_files_only=True))
    if missing := _missing_file(folder):
        raise FileNotFoundError(
            f"{missing} isn't on the hub, or the hub can't be reached; "
            "a model needs a tokenizer and safetensors weights, as no other kind is loaded"
        )
    return folder


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def fingerprint(folder: Path) -> str:
    """Hashes the files' names, sizes and times. Hashing their contents would slow every run."""
    files = sorted({path for pattern in _NEEDED for path in folder.glob(pattern) if path.is_file()})
    facts = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _missing_file(folder: Path) -> str | None:
    """A file that the model can't load without, if the folder lacks one.

    `snapshot_download` notices missing files only in a copy that it started itself. It accepts
    any copy that was fetched file by file, even one that holds just a tokenizer.
    """
    index = folder / "model.safetensors.index.json"
    weights = ["model.safetensors"]
    if index.is_file():
        weights = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    needed = [*weights, "config.json", "tokenizer_config.json"]
    return next((name for name in needed if not (folder / name).is_file()), None)


def _download(options: dict[str, Any]) -> None:
    """Run `snapshot_download` in a child process, which is killed if the job is cancelled.

    Its threads can't be stopped, and Python waits for them at exit. In this process they would
    keep it alive after Ctrl-C, until gigabytes had arrived.
    """
    with subprocess.Popen(
        [sys.executable, "-c", _DOWNLOAD_SCRIPT, json.dumps(options), *map(str, sys.path)],
        # This is the hub's switch for drawing progress bars where there is no terminal.
        env={**os.environ, "TQDM_POSITION": "-1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as child:
        reporter = threading.Thread(target=_report_progress, args=[child.stderr], daemon=True)
        reporter.start()
        try:
            while child.poll() is None:
                checkpoint()
                time.sleep(0.1)
        finally:
            child.kill()
            reporter.join()
        if child.returncode:
            error, _ = child.communicate()
            raise OSError(error.strip() or f"the download ended with code {child.returncode}")


def _report_progress(bars: Iterable[str]) -> None:
    """Turn the hub's bars into plain lines, which suit logs and don't overwrite a run's own bar."""
    due = time.monotonic() + _PROGRESS_SECONDS
    for bar in bars:
        if (sizes := re.search(r"(\S+B) / +(\S+B)", bar)) and time.monotonic() >= due:
            say(f"  {sizes[1]} of {sizes[2]}")
            due = time.monotonic() + _PROGRESS_SECONDS
