"""The formats of a state folder, as bytes and streams. `online` writes them and `offline` reads them."""

__all__: list[str] = []
