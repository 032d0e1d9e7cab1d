"""The default error model, χ² and the bootstrap."""

__all__: list[str] = []
