"""Which examples belong together, so that none is held out while its like is drafted from."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

from rubricjudge.model.chat.transcript import entries
from rubricjudge.model.task import Task

# With fewer prompts than this, the set is about those prompts, and responses are what is new.
_FEWEST_PROMPTS = 6


def related_groups(tasks: Sequence[Task], clusters: Sequence[str]) -> list[str]:
    """Each task's group, which is named after the first of the `clusters` that it joins.

    Tasks are joined if they share a cluster, a prompt with its context, or an exchange: logs repeat
    rows, and a conversation's later rows hold the earlier rows' responses.
    """
    turns = [[entry.text.strip() for entry in entries(task.prompt)] for task in tasks]
    prompts = [(tuple(said), task.context) for task, said in zip(tasks, turns, strict=True)]
    are_many = len(set(prompts)) >= _FEWEST_PROMPTS
    own = [
        ("".join(said[-1:]), task.final_answer.strip())
        for task, said in zip(tasks, turns, strict=True)
    ]
    rated = set(own)
    links: list[list[Hashable]] = [[cluster] for cluster in clusters]
    for at, keys in enumerate(links):
        # Work in files may have no words, and is then no repeat of other such work.
        keys += [own[at]] if own[at][1] else []
        keys += [prompts[at]] if are_many and any(prompts[at]) else []
        keys += rated.intersection(pairwise(turns[at]))
    return [clusters[first] for first in _components(links)]


def _components(links: Sequence[Iterable[Hashable]]) -> list[int]:
    """Union-find: for each item, the first item that a chain of shared keys leads to."""
    parents = list(range(len(links)))

    def root(at: int) -> int:
        while parents[at] != at:
            parents[at] = parents[parents[at]]
            at = parents[at]
        return at

    first_with: dict[Hashable, int] = {}
    for at, keys in enumerate(links):
        for key in keys:
            one, other = root(at), root(first_with.setdefault(key, at))
            parents[max(one, other)] = min(one, other)
    return [root(at) for at in range(len(links))]
