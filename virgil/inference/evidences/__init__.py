"""Estimators of the evidence and of the mass of each mode."""

__all__: list[str] = []
