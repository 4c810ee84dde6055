"""What is known about a set without downloading it: `calibration/NAME.json`."""

import hashlib

from rubricjudge.audit.results import Labeller
from rubricjudge.model.base import Frozen
from rubricjudge.model.bundled import bundled

NAMES = ("summhay", "realsumm", "ttcw", "mrbench", "kqa", "healthbench", "probes")

_DEV_SHARE = 0.4


class File(Frozen):
    """One file of a labelled set.

    Attributes:
        path: Its path inside the set's folder.
        url: Where it is downloaded from.
        sha256: The hash that its content must have.
    """

    path: str
    url: str
    sha256: str


class Sizes(Frozen):
    """How large a labelled set is. A size that hasn't been counted is None.

    Attributes:
        pairs: The number of pairs, each one criterion of one task.
        dev_pairs: How many of them are in the dev split.
        tasks: The number of tasks.
        groups: The number of groups of tasks.
        download_bytes: The size of its files, or 0 if it comes with the package.
    """

    pairs: int
    dev_pairs: int | None = None
    tasks: int | None = None
    groups: int | None = None
    download_bytes: int = 0


class Manifest(Frozen):
    """What is known about a labelled set without downloading it.

    Attributes:
        name: The set's name.
        about: What its tasks and labels are.
        credit: Who made it.
        licence: Its terms of use.
        labelled_by: Whether the labels are by `people` or by a `model`.
        sizes: How large it is.
        stored_judges: The judges whose verdicts come with it.
        notes: Caveats to show with its results.
        private: Whether its authors ask that its examples aren't published.
        files: The files to download.
        dev: The groups in the dev split; the rest are in test. If None, a hash of each group's name
            decides.
    """

    name: str
    about: str
    credit: str | None = None
    licence: str | None = None
    labelled_by: Labeller = "people"
    sizes: Sizes | None = None
    stored_judges: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    private: bool = False
    files: tuple[File, ...] = ()
    dev: tuple[str, ...] | None = None

    def split_of(self, group: str) -> str:
        in_dev = lot("split", group) < _DEV_SHARE if self.dev is None else group in self.dev
        return "dev" if in_dev else "test"


def read_manifest(name: str) -> Manifest:
    return Manifest.model_validate_json(bundled("calibration", f"{name}.json").read_bytes())


def lot(seed: object, name: str) -> float:
    """A pseudo-random number in 0..1 from a hash, the same on every machine and Python version."""
    digest = hashlib.sha256(f"{seed}:{name}".encode("utf-8", "surrogatepass")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48
