"""Count each measurement once in a list of data sets."""

import warnings
from collections.abc import Sequence

from virgil.data import OIData
from virgil.data.duplicates import drop_shared_points
from virgil.errors import VirgilWarning
from virgil.models import Component


def select_distinct_data(
    data_sets: Sequence[OIData], scenes: Sequence[Component], has_per_set_priors: bool
) -> dict[int, OIData]:
    """By index, each data set without the points that an earlier set with an equal scene has.

    A set that is left empty is omitted. With `has_per_set_priors` it is kept whole instead, since
    it has parameters of its own.
    """
    groups: dict[int, list[int]] = {}
    for index, scene in enumerate(scenes):
        first = next((k for k in groups if scenes[k] is scene or scenes[k] == scene), index)
        groups.setdefault(first, []).append(index)
    distinct = dict(enumerate(data_sets))
    for indices in groups.values():
        originals = [data_sets[index]._contents for index in indices]
        reduced = drop_shared_points(originals)
        for index, original, contents in zip(indices, originals, reduced, strict=True):
            if contents is original:
                continue
            count = sum(original.counts.values()) - sum(contents.counts.values())
            if contents.points:
                distinct[index], outcome = OIData.from_contents(contents), "They count once."
            elif has_per_set_priors:
                outcome = "It has PerSet parameters, so it is kept, and they count twice."
            else:
                del distinct[index]
                outcome = "It has no others, so it is removed from the list."
            warnings.warn(
                f"data[{index}] repeats {count:,} points of earlier data sets. {outcome}",
                VirgilWarning,
                stacklevel=4,
            )
    return distinct
