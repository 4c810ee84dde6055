"""`rubricjudge rubric`"""

from typer import Typer

from rubricjudge.cli.commands.rubric.check import check
from rubricjudge.cli.commands.rubric.draft import draft

app = Typer(help="Draft a rubric, or find what is wrong with one.", no_args_is_help=True)
app.command()(draft)
app.command()(check)
