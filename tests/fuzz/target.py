"""What a fuzz target is, and how its inputs are changed. None of this needs Atheris."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from pathlib import Path
from random import Random
from typing import NamedTuple

FINDINGS = Path(__file__).with_name("findings")
NAMES = sorted(path.stem for path in Path(__file__).with_name("targets").glob("*.py"))

_WORD = re.compile(rb"[A-Za-z_]+|[0-9]+|.", re.DOTALL)
_ODD_WORDS = b"0 -1 1e999 9223372036854775807 -9223372036854775808 99999999999999999999 null [] {} ''".split()
_ODD_BYTES = [b"\0", b"\1", b"\x09", b"\x80", b"\xff", b"\xff" * 4, b"\xff" * 7 + b"\x7f", bytes(7) + b"\x80"]


class Target(NamedTuple):
    """`read` takes each of the `seeds`. Of any other input it may raise a `refusal`, and nothing else."""

    read: Callable[[bytes], object]
    seeds: Sequence[bytes]
    refusal: type[Exception] | tuple[type[Exception], ...]

    def check(self, data: bytes) -> None:
        with suppress(self.refusal):
            self.read(data)

    def mutated(self, data: bytes, rng: Random) -> bytes:
        """Whole words change, so that text stays near its grammar; or bytes do, so that lengths still fit."""
        if rng.random() < 0.4:
            at, odd = rng.randrange(len(data) + 1), rng.choice([*_ODD_BYTES, rng.randbytes(1)])
            return data[:at] + odd + data[at + len(odd) :]
        words, donor = _WORD.findall(data), _WORD.findall(rng.choice(self.seeds))
        at, start = rng.randrange(len(words) + 1), rng.randrange(len(donor) + 1)
        alike = [word for word in donor if word.isdigit() == b"".join(words[at : at + 1]).isdigit()]
        choices = [[], [rng.choice(_ODD_WORDS)], donor[start : start + rng.randint(1, 9)]]
        choices += [[rng.choice(alike)]] * 3 if alike else []
        words[at : at + rng.choice([0, 1, 1, 1, 3])] = rng.choice(choices)
        return b"".join(words)

    def inputs(self, rng: Random) -> Iterator[bytes]:
        while True:
            data = rng.choice(self.seeds)
            for _ in range(rng.choice([1, 1, 2, 4])):
                data = self.mutated(data, rng)
            yield data


def opened(name: str, folder: Path) -> AbstractContextManager[Target]:
    """The target of a module in `targets`. It may write in `folder`."""
    return import_module(f"tests.fuzz.targets.{name}").opened(folder)
