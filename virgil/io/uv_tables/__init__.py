"""The readers of uv tables."""
