"""Runs one seed of the simulation, or a range of them."""

import argparse
import gc
import sys

from tests.simulation.runs import SeedFailed, Simulator, simulator


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, nargs="?", help="included; by default, the first")
    parser.add_argument("--trace", action="store_true", help="print each step, and stop at a failure")
    parser.add_argument("--aim", help="a fault and a place, as --counts names them, that must strike")
    parser.add_argument("--counts", action="store_true", help="print how often each fault struck")
    options = parser.parse_args()
    seeds = range(options.first, (options.last or options.first) + 1)
    gc.freeze()
    with simulator() as simulation:
        failed = sum(not _passes(simulation, seed, options.aim, options.trace) for seed in seeds)
    for name in sorted({*simulation.counts, *simulation.offered}) if options.counts else ():
        print(f"{simulation.counts[name]:8,}  {name}")
    struck = len(simulation.offered) - len(simulation.missed)
    print(f"{len(seeds):,} seeds, {failed:,} failed; struck {struck} of {len(simulation.offered)} targets")
    return int(failed > 0)


def _passes(simulation: Simulator, seed: int, aim: str | None, trace: bool) -> bool:
    if trace:
        simulation.run(seed, aim, print)
        return True
    try:
        simulation.run(seed, aim)
    except SeedFailed as failure:
        print(failure, flush=True)
        return False
    finally:
        if seed % 500 == 499:
            print(f"through seed {seed}", file=sys.stderr)
    return True


if __name__ == "__main__":
    sys.exit(main())
