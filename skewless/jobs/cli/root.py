"""The `skewless` command. Each subcommand imports the engine only when it runs, so that help is instant."""

import atexit
import gc

import click

from skewless.jobs.cli.commands import (
    advise,
    backfill,
    backups,
    cases,
    catalog,
    changes,
    check,
    definitions,
    demo,
    explain,
    fit,
    init,
    monitor,
    samples,
    serve,
    store,
    stream,
)
from skewless.jobs.cli.exits import Commands
from skewless.jobs.progress import show_compiling


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="skewless", message="skewless %(version)s")
def main() -> None:
    """Features and training samples for ranking models, the same offline and online.

    New here? Run `skewless demo`, then `skewless init my-project`.
    """
    show_compiling()
    atexit.register(gc.freeze)  # Taking Numba's objects apart at exit would add a sixth to a small job.


for command in (
    demo.demo,
    init.init,
    definitions.validate,
    definitions.plan,
    definitions.schema,
    catalog.catalog,
    cases.run_cases,
    fit.fit,
    backfill.backfill,
    store.materialize,
    store.replay,
    samples.samples,
    check.check,
    explain.explain,
    monitor.monitor,
    advise.advise,
    serve.serve,
    stream.stream,
    changes.apply,
    changes.rollback,
    changes.gc,
    changes.forget,
    backups.backup,
    backups.restore,
    backups.rebuild,
):
    main.add_command(command)
