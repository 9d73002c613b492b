"""Exit statuses, and how a failure becomes a message."""

import traceback
import warnings
from typing import Any

import click

from skewless.errors import DefinitionError, SkewlessError
from skewless.jobs.cli.printing import print_warning

DIFFERENCE_FOUND = 1
BAD_INPUT = 2
INTERNAL_ERROR = 70
UNFINISHED = 75
"""`EX_TEMPFAIL`: the same command will get further when it is run again later."""
INTERRUPTED = 130


class Commands(click.Group):
    """Turns a command's failure into a message and an exit status.

    Python and click exit with 1 on any failure. Here 1 means only that a check found a difference.
    """

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: print_warning(str(message))
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except DefinitionError as error:
            message, status = str(error), BAD_INPUT
        except SkewlessError as error:
            message, status = f"error: {error}", BAD_INPUT
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            message, status = f"error: {cause}", BAD_INPUT
        except MemoryError:
            message, status = "error: out of memory; try a shorter history or fewer rows", BAD_INPUT
        except KeyboardInterrupt:
            message, status = "interrupted", INTERRUPTED
        except Exception:
            message, status = f"{traceback.format_exc()}\nThis is a bug in Skewless.", INTERNAL_ERROR
        click.echo(message, err=True)
        raise click.exceptions.Exit(status)
