"""Results as Markdown, and their place in the manual."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarks.harness import Result


def table(results: list[Result]) -> str:
    lines = [
        "| Task | Skewless | Peer | Peer's figure | Ratio (range) | Target |",
        "|---|--:|---|--:|--:|---|",
    ]
    for result in results:
        shown = _size if result.in_bytes else _duration
        cells = [
            result.task,
            shown(result.ours_s),
            result.peer,
            shown(result.peer_s),
            _ratio(result),
            _verdict(result),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    rounds = len(results[0].ratios)
    return "\n".join([*lines, "", f"{f'{rounds} rounds' if rounds > 1 else 'One round'} on {machine()}."])


def with_table(page: str, benchmark: str, text: str) -> str:
    """The page with `text` between `<!-- benchmark: NAME -->` and the next `<!-- end -->`."""
    place = re.search(rf"<!-- benchmark: {benchmark} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if place is None:
        raise ValueError(f"the page has no `<!-- benchmark: {benchmark} -->` followed by `<!-- end -->`")
    return f"{page[: place.start(1)]}{text}\n{page[place.end(1) :]}"


def _ratio(result: Result) -> str:
    least, greatest = (f"{pick(result.ratios):.3g}" for pick in (min, max))
    return f"**{result.ratio:.3g}**" + (f" ({least} to {greatest})" if least != greatest else "")


def _verdict(result: Result) -> str:
    if result.target is None:
        return ""
    return f"{result.target:.3g}: {'met' if result.ratio <= result.target else '**missed**'}"


def _size(rounds_bytes: tuple[float, ...]) -> str:
    size = median(rounds_bytes)
    return f"{size / 2**20:,.0f} MiB" if size >= 2**24 else f"{size:,.0f} B"


def _duration(rounds_s: tuple[float, ...]) -> str:
    seconds = median(rounds_s)
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("Numba", "PyArrow", "rocksdict"))
    processor = model[1] if model else platform.machine()
    return (
        f"{cores} cores of {processor}, {platform.system()}; Python {platform.python_version()}, {libraries}"
    )
