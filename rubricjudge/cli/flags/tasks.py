"""The flags that say how to read a file of tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rubricjudge.cli.exits import say
from rubricjudge.cli.flags.common import Encoding, Map, parse_map
from rubricjudge.formats.tasks import iter_tasks
from rubricjudge.judging.options import Options
from rubricjudge.model.rubric import Rubric
from rubricjudge.model.task import Task


@dataclass(frozen=True)
class TaskFlags:
    rubric: Annotated[Path | None, Option(metavar="FILE", help="One rubric for every row.")] = None
    responses: Annotated[
        Path | None,
        Option(metavar="FILE", help="Responses to join by id: a file, or a folder of ID.md files."),
    ] = None
    columns: Map = None
    encoding: Encoding = None
    allow_root: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Let tasks name files under DIR, outside their own folder."),
    ] = None

    def read(self, path: Path, options: Options, *, live: bool = False) -> Iterator[Task]:
        return self._read(path, rubric=self.rubric, conversation=options.conversation, live=live)

    def read_unfinished(self, path: Path, rubric: Path | Rubric | None) -> Iterator[Task]:
        """Tasks that may have no response yet. `rubric` takes the place of `--rubric`."""
        return self._read(path, rubric=rubric, may_be_unanswered=True)

    def _read(self, path: Path, **more: Any) -> Iterator[Task]:
        return iter_tasks(
            path,
            responses=self.responses,
            columns=parse_map(self.columns),
            allow_root=self.allow_root,
            encoding=self.encoding,
            say=say,
            **more,
        )
