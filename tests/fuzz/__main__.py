"""Runs the fuzz targets under Atheris, each in a process of its own, and saves every input that fails."""

import hashlib
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click

from tests.fuzz.target import FINDINGS, NAMES, Target, opened

_ROOT = Path(__file__).parents[2]
_COMPILED = re.compile(r"[@ (](kernel|inline|intrinsic|scalar_operator)[(\n]")
_HANG_S = 120  # An input may have to wait for kernels to compile.


@click.command(help=__doc__)
@click.argument("targets", nargs=-1, type=click.Choice(NAMES))
@click.option("--seconds", default=60, show_default=True, help="For each target.")
@click.option("--within", hidden=True, type=Path)
def main(targets: tuple[str, ...], seconds: int, within: Path | None) -> None:
    if within:
        _fuzz(targets[0], seconds, within)
    failed = [name for name in targets or NAMES if not _passes(name, seconds)]
    if failed:
        raise click.ClickException(f"{', '.join(failed)} failed; the inputs are in {FINDINGS}")


def _passes(name: str, seconds: int) -> bool:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tests.fuzz", name, "--seconds", str(seconds), "--within", folder]
        ran = subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"})
        return not ran.returncode and not Path(folder, "failed").exists()


def _fuzz(name: str, seconds: int, folder: Path) -> None:
    """Never returns, since libFuzzer ends the process."""
    import atheris

    (corpus := folder / "corpus").mkdir()
    (work := folder / "work").mkdir()
    FINDINGS.mkdir(exist_ok=True)
    seen: set[object] = set()

    def check(data: bytes) -> None:
        try:
            target.check(data)
        except Exception as error:  # Fuzzing goes on, so that one fault does not hide the next.
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame[:2] for frame in frames if frame.filename.startswith(str(_ROOT))]
            if (kind := (type(error), *own[-2:])) not in seen:
                seen.add(kind)
                path = FINDINGS / f"{name}-{hashlib.sha256(data).hexdigest()[:8]}"
                path.write_bytes(data)
                (folder / "failed").touch()
                click.echo(f"{path}\n{''.join(traceback.format_exception(error))}", err=True)

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        if seed % 2:
            return atheris.Mutate(data, max_size)
        return target.mutated(data, Random(seed))[:max_size]

    with atheris.instrument_imports(include=["skewless"], exclude=_compiled_modules()):
        opening = opened(name, work)
    with opening as target:
        _plant(target, corpus)
        options = [
            f"-max_total_time={seconds}",
            f"-timeout={_HANG_S}",
            f"-artifact_prefix={FINDINGS}/{name}-",
        ]
        options += ["-verbosity=0", "-print_final_stats=1", f"-report_slow_units={_HANG_S}"]
        click.echo(f"fuzzing {name} from {len(target.seeds)} seeds", err=True)
        atheris.Setup([name, str(corpus), *options], check, custom_mutator=mutate)
        atheris.Fuzz()


def _plant(target: Target, corpus: Path) -> None:
    """Reading the seeds first keeps compiling off the fuzzer's clock."""
    for number, seed in enumerate(target.seeds):
        target.read(seed)
        (corpus / str(number)).write_bytes(seed)


def _compiled_modules() -> list[str]:
    """Numba cannot compile bytecode that Atheris has changed."""
    paths = (path for path in _ROOT.glob("skewless/**/*.py") if _COMPILED.search(path.read_text("utf-8")))
    return [".".join(path.relative_to(_ROOT).with_suffix("").parts) for path in paths]


if __name__ == "__main__":
    main()
