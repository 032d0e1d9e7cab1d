"""NUTS and nested sampling over several modes, and their diagnostics."""

__all__: list[str] = []
