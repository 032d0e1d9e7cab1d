"""Immutable trees of parameters, addressed by dotted path.

`node` defines the tree, `paths` traverses it, `metadata` reads the fields' annotations,
`validation` checks their values, and `expressions` relates them.
"""

from .node import Node

__all__ = ["Node"]
