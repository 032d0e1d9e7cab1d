"""Public calls that combine inference with storage or reporting."""

__all__: list[str] = []
