"""Which instrument configuration, spectrum, frame and baseline each residual belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from virgil import core
from virgil.data import OIData
from virgil.data.configurations import get_configuration_names

from .posterior import Posterior

NIGHT_BOUNDARY = 0.7
"""The fraction of a UTC day at which it is daytime in Chile and in the western United States."""


@dataclass(frozen=True)
class ResidualGroup:
    """The residuals of one observable. Every array has an entry for each of `indices`."""

    observable: str
    indices: np.ndarray
    """Their indices among the residuals of all the data sets."""
    points: np.ndarray
    """Their points' indices in the observable's tables, concatenated."""
    is_data: np.ndarray
    """False for a phase's second residual, which is no degree of freedom."""
    spectrum: np.ndarray
    frame: np.ndarray
    baseline: np.ndarray
    """Shared by the spectra of one baseline or triangle in one night."""
    configurations: dict[str, np.ndarray]
    """A mask for each instrument configuration."""


_GROUPS: WeakKeyDictionary[OIData, list[ResidualGroup]] = WeakKeyDictionary()
"""A cache for single data sets, which searches fit many times."""


def group_residuals(posterior: Posterior) -> list[ResidualGroup]:
    """The interferometric residuals by observable, however the data sets are joined or split."""
    data_sets = posterior.data_sets
    if len(data_sets) == 1 and data_sets[0] in _GROUPS:
        return _GROUPS[data_sets[0]]
    if not data_sets:
        return []
    layouts = core.get_residual_layouts(posterior.likelihood)[: len(data_sets)]
    codes = np.concatenate([layout.codes for layout in layouts])
    is_data = np.concatenate([layout.is_data for layout in layouts])
    point = np.concatenate([core.get_residual_points(data.handle) for data in data_sets])
    data_set = np.repeat(np.arange(len(data_sets)), [layout.codes.size for layout in layouts])
    groups = []
    for code, name in enumerate(layouts[0].observables):
        if not (indices := np.flatnonzero(codes == code)).size:
            continue
        first_points = np.cumsum([0] + [data.counts.get(name, 0) for data in data_sets])
        points = point[indices] + first_points[data_set[indices]]
        *clusters, configurations = _label_points([d for d in data_sets if name in d], name)
        masks = {key: mask[points] for key, mask in configurations.items()}
        spectrum, frame, baseline = (labels[points] for labels in clusters)
        groups.append(
            ResidualGroup(name, indices, points, is_data[indices], spectrum, frame, baseline, masks)
        )
    if len(data_sets) == 1:
        _GROUPS[data_sets[0]] = groups
    return groups


def count_interferometric_residuals(posterior: Posterior) -> int:
    """The number of residuals that the default error model applies to, which come first."""
    return sum(group.indices.size for group in group_residuals(posterior))


def _label_points(
    data_sets: Sequence[OIData], observable: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Each point's spectrum, frame and baseline, and a mask for each configuration."""
    spectra, frames, baselines, configurations = [], [], [], []
    names: dict[str, int] = {}
    numbers: dict[str, int] = {}
    for index, data in enumerate(data_sets):
        table = data[observable]
        frames.append((index << 40) + table.frame)
        rows = np.unique((table.frame << 31) + table.row, return_inverse=True)[1]
        spectra.append((index << 40) + rows)
        baselines.append(_label_baselines(data, observable, numbers, spectra[-1]))
        codes = np.array(
            [names.setdefault(name, len(names)) for name in get_configuration_names(data)]
        )
        configurations.append(codes[table.setup])
    configuration = np.concatenate(configurations)
    masks = {name: mask for name, code in names.items() if (mask := configuration == code).any()}
    return np.concatenate(spectra), np.concatenate(frames), np.concatenate(baselines), masks


def _label_baselines(
    data: OIData, observable: str, numbers: dict[str, int], spectra: np.ndarray
) -> np.ndarray:
    """`numbers` maps station names to codes. Spectra with unknown stations get unique labels."""
    table = data[observable]
    names = [station.name for station in data._contents.stations]
    codes = np.array([numbers.setdefault(name, len(numbers)) + 1 for name in names] + [0])
    is_unknown = np.array([name.startswith("?") for name in names] + [True])
    columns = [table.columns[key] for key in ("sta1", "sta2", "sta3") if key in table.columns]
    label = np.floor(table.mjd - NIGHT_BOUNDARY).astype(np.int64) % 2**20
    for station in np.sort([codes[column] for column in columns], axis=0):
        label = (label << 13) + station
    return np.where(is_unknown[columns[0]], -1 - spectra, label)
