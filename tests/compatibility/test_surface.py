import pytest

from tests.compatibility.surface import pinned, surface

pytestmark = pytest.mark.slow


def test_nothing_public_has_been_removed_or_changed_and_every_addition_is_pinned():
    present = surface()
    broken, added = sorted(pinned() - present), sorted(present - pinned())

    assert not broken, "\n".join(["This breaks users' code, which may rely on:", *broken])
    assert not added, "\n".join(
        ["To support these for good, run: python -m tests.compatibility.surface", *added]
    )
