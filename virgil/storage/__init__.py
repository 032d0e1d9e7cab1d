"""Saved runs and checkpoints: their schema, their netCDF container and migrations."""

__all__: list[str] = []
