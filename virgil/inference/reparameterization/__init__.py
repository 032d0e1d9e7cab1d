"""Coordinates in which a posterior is close to a unit normal."""

__all__: list[str] = []
