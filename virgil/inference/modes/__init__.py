"""The global search for modes, and their weights."""

__all__: list[str] = []
