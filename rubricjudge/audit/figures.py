"""What the parts of an audit's result are built from."""

from rubricjudge.model.base import Frozen


class Figures(Frozen):
    """A base for results whose figures each have an interval, or a reason for being None."""

    ci95: dict[str, tuple[float, float] | None]
    undefined: dict[str, str]


class Confusion(Frozen):
    """A confusion matrix, in which met (for tasks, passed) is positive and people are the truth.

    Attributes:
        tp: Both the judge and people say met.
        fp: The judge says met, and people don't.
        fn: People say met, and the judge doesn't.
        tn: Neither says met.
    """

    tp: int
    fp: int
    fn: int
    tn: int
