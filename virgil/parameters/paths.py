"""Traversal of a tree of nodes, tuples and dicts by dotted path."""

import difflib
from collections.abc import Collection, Iterator
from typing import Any, ClassVar, Self

from virgil.errors import VirgilError


class Branch:
    """The interface of `Node` that traversal uses."""

    _is_component: ClassVar[bool] = False
    _is_spectrum: ClassVar[bool] = False

    def children(self) -> dict[str, Any]:
        """Return the direct children.

        Returns
        -------
        dict
            The children, by name.
        """
        raise NotImplementedError

    def _replace_children(self, children: dict[str, Any]) -> Self:
        raise NotImplementedError


def get_children(value: Any) -> dict[str, Any]:
    """Return the children of `value` by name. A tuple's are named by index."""
    if isinstance(value, Branch):
        return value.children()
    if isinstance(value, tuple):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def walk_tree(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the path and the value of each descendant of `value`, in pre-order."""
    for name, child in get_children(value).items():
        yield prefix + name, child
        yield from walk_tree(child, f"{prefix}{name}.")


def find_nodes[N](root: Branch, node_type: type[N]) -> list[tuple[str, N]]:
    """Return each `node_type` in `root` with its path prefix: "comp.", or "" for `root` itself."""
    nodes = [("", root), *((f"{path}.", value) for path, value in walk_tree(root))]
    return [(prefix, value) for prefix, value in nodes if isinstance(value, node_type)]


def apply_changes(value: Any, changes: list[tuple[list[str], Any]]) -> Any:
    """Return a copy of `value` with `changes`, each a split path and a replacement.

    Each node is rebuilt once, so fields that must be consistent can change together.
    """
    if not changes:
        return value
    if replacements := [replacement for names, replacement in changes if not names]:
        return apply_changes(replacements[-1], [change for change in changes if change[0]])
    children = dict(get_children(value))
    for name in children.keys() & {names[0] for names, _ in changes}:
        child_changes = [(names[1:], item) for names, item in changes if names[0] == name]
        children[name] = apply_changes(children[name], child_changes)
    if isinstance(value, Branch):
        return value._replace_children(children)
    return tuple(children.values()) if isinstance(value, tuple) else children


def build_unknown_path_error(path: str, paths: Collection[str]) -> VirgilError:
    """Build the error for an unknown `path`, suggesting the closest of the valid `paths`."""
    matches = [candidate for candidate in paths if candidate.endswith(f".{path}")]
    matches = matches or difflib.get_close_matches(path, paths, n=1, cutoff=0.5)
    hint = f"did you mean {' or '.join(map(repr, matches))}? " if matches else ""
    return VirgilError(f"no parameter {path!r}: {hint}The parameters are {', '.join(paths)}")
