"""Smaller data sets with the same modes, for the global search."""

import dataclasses
import math
import operator
from typing import Any

import numpy as np

from virgil.data import OIData
from virgil.data.contents import KIND_DIFFERENTIAL
from virgil.likelihood.posterior import Posterior, count_points, replace_data_sets
from virgil.models.stars import SpottedStar
from virgil.parameters.paths import find_nodes

MIN_CHANNEL_COUNT = 4
"""For each instrument configuration. Fewer channels alias the fringes of a wide companion."""
MIN_FRAME_COUNT = 12
MIN_SET_POINT_COUNT = 100
SEARCH_TOLERANCE = 3e-4
"""The error in V of a `SpottedStar`, whose cost thinning alone reduces little."""


def thin_posterior(posterior: Posterior, point_count: int) -> Posterior:
    """`posterior` with about `point_count` data points, and first-order bandwidth smearing."""
    fraction = point_count / count_points(posterior)
    data_sets = [_thin_data(data, fraction) for data in posterior.data_sets]
    if all(map(operator.is_, data_sets, posterior.data_sets, strict=True)):
        return posterior
    scenes = list(map(_reduce_accuracy, posterior.scenes))
    thinned_posterior = replace_data_sets(posterior, data_sets, scene=scenes)
    # Whether data sets share a noise parameter depends on their values, and must not change.
    return thinned_posterior if thinned_posterior.labels == posterior.labels else posterior


def _reduce_accuracy(scene: Any) -> Any:
    """`scene` with the `tolerance` of each `SpottedStar` raised to `SEARCH_TOLERANCE`."""
    for prefix, star in find_nodes(scene, SpottedStar):
        coarse_star = dataclasses.replace(star, tolerance=max(star.tolerance, SEARCH_TOLERANCE))
        scene = scene.set(prefix[:-1], coarse_star) if prefix else coarse_star
    return scene


def _thin_data(data: OIData, fraction: float) -> OIData:
    """Select evenly spaced channels, then evenly spaced frames, then evenly spaced baselines."""
    if data.bandwidth:
        data = OIData.from_contents(dataclasses.replace(data._contents, smearing="first_order"))
    fraction = max(fraction, MIN_SET_POINT_COUNT / sum(data.counts.values()))
    if fraction > 0.5:
        return data
    tables = {name: data[name].columns for name in data}
    masks = {name: np.zeros(count, bool) for name, count in data.counts.items()}
    for setup in np.unique(np.concatenate([table["setup"] for table in tables.values()])):
        setup_masks = {name: tables[name]["setup"] == setup for name in data}
        stages = [("wavel", MIN_CHANNEL_COUNT), ("frame", MIN_FRAME_COUNT)]
        # Dropping baselines from a frame justifies the lost uv coverage only in radio data.
        stages += [("row", MIN_SET_POINT_COUNT)] * ("vis_re" in data)
        remaining_fraction = fraction
        for key, min_count in stages:
            values = np.unique(
                np.concatenate([tables[name][key][setup_masks[name]] for name in data])
            )
            count = min(values.size, max(min_count, math.ceil(remaining_fraction * values.size)))
            selected_values = values[((np.arange(count) + 0.5) * values.size / count).astype(int)]
            for name in data:
                setup_masks[name] &= np.isin(tables[name][key], selected_values)
            remaining_fraction *= values.size / count
        for name in data:
            masks[name] |= setup_masks[name]
    for name, table in tables.items():
        # A differential quantity is defined by its continuum, and its signal is in a few channels.
        if "kind" in table:
            masks[name] |= table["kind"] == KIND_DIFFERENTIAL
    return data.select(mask=masks)
