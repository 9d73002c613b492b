from tests.offline.scale.conftest import in_parts, shop  # noqa: F401
