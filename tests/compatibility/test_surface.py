from tests.compatibility.surface import pinned, surface


def test_nothing_public_has_been_removed_or_changed():
    broken = sorted(pinned() - surface())

    assert not broken, "\n".join(["This breaks users' code, which may rely on:", *broken])


def test_every_addition_has_been_pinned():
    added = sorted(surface() - pinned())

    assert not added, "\n".join(
        ["To support these for good, run: python -m tests.compatibility.surface", *added]
    )
