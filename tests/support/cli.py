"""Running the `skewless` command in this process."""

import json

from click.testing import CliRunner, Result

from skewless.jobs.cli.root import main


def run(*arguments: object, status: int = 0) -> Result:
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def summary_of(*arguments: object, status: int = 0) -> dict:
    """What the command prints with `--json`, which must be all that is on standard output."""
    return json.loads(run(*arguments, "--json", status=status).stdout)


def refusal_of(*arguments: object) -> str:
    """The message of a command that must stop on bad input."""
    result = run(*arguments, status=2)
    assert result.stdout == ""
    return result.stderr
