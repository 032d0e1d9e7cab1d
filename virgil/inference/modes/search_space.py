"""The coordinates that the global search varies, and the structure that it exploits."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil import core
from virgil.likelihood.posterior import Posterior
from virgil.likelihood.variables import Variable, find_field

from ..optimization import Objective

MAX_SEARCHED_ARRAY_SIZE = 12
QUANTILE_COUNT = 257
BOUND_MARGIN = 1e-4
MAX_PERMUTATION_COUNT = 120


def _get_owner(posterior: Posterior, variable: Variable, path: str) -> Any:
    """The node at `path` in the first scene that `variable` sets."""
    scene = posterior.scenes[variable.targets[0][0]]
    return scene.get(path) if path else scene


def find_latents(posterior: Posterior) -> np.ndarray:
    """For each coordinate, whether it is a latent, a pixel or a hyperparameter: not searched."""

    def is_latent(variable: Variable) -> bool:
        if variable.is_noise:
            return False
        parent, name = find_field(posterior.scenes, variable)
        component = _get_owner(posterior, variable, parent)
        value = variable.start[0] if variable.per_set else variable.start
        is_large = value.ndim > 1 or value.size > MAX_SEARCHED_ARRAY_SIZE
        return is_large or variable.is_hyperparameter or name in getattr(component, "latents", ())

    flags = np.array([is_latent(variable) for variable in posterior.variables], bool)
    return np.repeat(flags, [variable.start.size for variable in posterior.variables])


@dataclass(frozen=True)
class SearchSpace:
    """A box in the coordinates of `Objective`. It holds only arrays, so it is picklable."""

    origin: np.ndarray
    """The starting point. Draws keep its coordinates that are not in `searched_indices`."""
    searched_indices: np.ndarray
    """The indices of the coordinates that are drawn from their priors."""
    columns: np.ndarray
    """The indices that local fits vary: the searched ones, and noise terms such as `total_flux`."""
    quantiles: np.ndarray
    """For each of `searched_indices`, a row of evenly spaced quantiles of its prior."""
    groups: tuple[np.ndarray, ...]
    """The searched coordinates of each component, or each spot of a star, in each data set."""
    names: tuple[str, ...]
    """The field that each coordinate sets, such as "dra"."""
    units: tuple[str, ...]
    prior_table: np.ndarray
    is_angle: np.ndarray
    is_linear: np.ndarray
    """Whether each coordinate is the fraction of its prior's range."""
    permutations: tuple[np.ndarray, ...] = ()
    """The reorderings of the coordinates that exchange the spots of a star."""

    @classmethod
    def build(cls, objective: Objective, origin: np.ndarray, is_fixed: np.ndarray) -> SearchSpace:
        """The space of the scene's coordinates where `is_fixed` is false."""
        posterior = objective.posterior
        is_noise = posterior.where("is_noise")
        searched_indices = np.flatnonzero(~is_fixed & ~is_noise)
        columns = np.flatnonzero(~is_fixed & ~objective.compute_rescaling_mask(origin))

        names, units = [], []
        groups: dict[Any, list[int]] = {}
        for variable in posterior.variables:
            parent, name = find_field(posterior.scenes, variable)
            owner = None if variable.is_noise else _get_owner(posterior, variable, parent)
            is_parallel = name in getattr(owner, "parallel_arrays", ())
            names += [name] * variable.start.size
            units += [variable.unit] * variable.start.size
            index_rows = variable.indices if variable.per_set else [variable.indices]
            for data_set, indices in enumerate(index_rows):
                key = parent, data_set if variable.per_set else None
                for element, part in enumerate(np.ravel(indices) if is_parallel else [indices]):
                    group = groups.setdefault((*key, element if is_parallel else None), [])
                    group.extend(np.intersect1d(part, searched_indices))
        return cls(
            origin,
            searched_indices,
            columns,
            _tabulate_quantiles(posterior, searched_indices),
            tuple(np.array(group) for group in groups.values() if group),
            tuple(names),
            tuple(units),
            posterior.prior_table,
            posterior.has_prior("angle"),
            posterior.has_prior("uniform", "isotropic", "angle"),
            _list_permutations(groups, origin.size),
        )

    def redraw_coordinates(
        self, base_point: np.ndarray, indices: np.ndarray, unit_points: np.ndarray
    ) -> np.ndarray:
        """Copies of `base_point`, with `indices` at the prior quantiles `unit_points`."""
        points = np.tile(base_point, (len(unit_points), 1))
        grid = np.linspace(0, 1, QUANTILE_COUNT)
        for index, probabilities in zip(indices, unit_points.T, strict=True):
            row = self.quantiles[np.searchsorted(self.searched_indices, index)]
            points[:, index] = np.interp(probabilities, grid, row)
        return points

    def propose_symmetric_points(self, point: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Points related to `point` by reflections, 180° rotations, swaps and shifts by a period.

        Symmetric copies and secondary modes often lie there. `values` are those at `point`.
        """
        priors = core.split_prior_table(self.prior_table)
        low = np.where(self.is_linear, priors.low, 0)
        width = np.where(self.is_linear, priors.high - priors.low, 1)
        linear_indices = [index for index in self.searched_indices if self.is_linear[index]]
        offsets = [index for index in linear_indices if self.names[index] in ("dra", "ddec")]
        angles = [
            index for index in linear_indices if self.units[index] == "deg" or self.is_angle[index]
        ]

        def rotate_angle(index: int) -> dict[int, float]:
            if self.names[index] == "inc":
                return {index: 180 - values[index]}
            return {index: low[index] + (values[index] + 180 - low[index]) % 360}

        def reflect_offsets(indices: list[int]) -> dict[int, float]:
            return {index: -values[index] for index in indices}

        transforms = [reflect_offsets(offsets), *map(rotate_angle, angles)]
        transforms.append(
            reflect_offsets(offsets)
            | {k: rotate_angle(k)[k] for k in angles if self.names[k] not in ("inc", "omega")}
        )
        for group in self.groups:
            transforms.append(reflect_offsets([index for index in offsets if index in group]))
            pairs = itertools.combinations([index for index in angles if index in group], 2)
            transforms += [rotate_angle(first) | rotate_angle(second) for first, second in pairs]
            index_by_name = {self.names[index]: index for index in group}
            if index_by_name.get("dt_peri") in linear_indices and "period" in index_by_name:
                time_index, period = index_by_name["dt_peri"], values[index_by_name["period"]]
                transforms += [{time_index: values[time_index] + sign * period} for sign in (-1, 1)]
        proposals = []
        for transform in filter(None, transforms):
            proposals.append(point.copy())
            for index, value in transform.items():
                proposals[-1][index] = (value - low[index]) / width[index]
        for first, second in itertools.combinations(self.groups, 2):
            proposals.append(point.copy())
            for i, j in itertools.product(first, second):
                if self.names[i] != self.names[j]:
                    continue
                if self.is_linear[i] and self.is_linear[j]:
                    proposals[-1][[i, j]] = (values[[j, i]] - low[[i, j]]) / width[[i, j]]
                else:
                    proposals[-1][[i, j]] = point[[j, i]]
        result = np.unique(np.reshape(proposals, (-1, point.size)), axis=0)
        result = np.where(self.is_angle, result % 1, result)
        searched_values = result[:, self.searched_indices]
        is_linear = self.is_linear[self.searched_indices]
        is_inside = (~is_linear | ((0 <= searched_values) & (searched_values <= 1))).all(axis=1)
        clipped_values = np.clip(searched_values, self.quantiles[:, 0], self.quantiles[:, -1])
        result[:, self.searched_indices] = np.where(is_linear, searched_values, clipped_values)
        return result[is_inside & ~np.isclose(result, point).all(axis=1)]


def _list_permutations(groups: dict[Any, list[int]], size: int) -> tuple[np.ndarray, ...]:
    """The reorderings of `size` coordinates that permute the elements of parallel arrays."""
    elements_by_owner: dict[Any, list[list[int]]] = {}
    for (*owner, element), indices in groups.items():
        if element is not None:
            elements_by_owner.setdefault(tuple(owner), []).append(indices)
    permutations = []
    for elements in elements_by_owner.values():
        if not elements[0] or len(set(map(len, elements))) > 1:
            continue
        for order in itertools.islice(itertools.permutations(elements), 1, MAX_PERMUTATION_COUNT):
            permutations.append(np.arange(size))
            permutations[-1][np.ravel(elements)] = np.ravel(order)
    return tuple(permutations)


def _tabulate_quantiles(posterior: Posterior, searched_indices: np.ndarray) -> np.ndarray:
    """The prior quantiles of each of `searched_indices`, in the coordinates of `Objective`."""
    probabilities = np.linspace(BOUND_MARGIN, 1 - BOUND_MARGIN, QUANTILE_COUNT)
    quantiles = np.tile(probabilities, (searched_indices.size, 1))

    priors = core.split_prior_table(posterior.prior_table)
    is_nonuniform = posterior.has_prior("normal", "log_normal", "beta")
    for variable in posterior.variables:
        indices = variable.indices.ravel()
        is_searched = np.isin(indices, searched_indices)
        if not (is_nonuniform[indices].any() and is_searched.any()):
            continue
        shape = (QUANTILE_COUNT, *variable.start.shape)
        column = probabilities.reshape(-1, *[1] * variable.start.ndim)
        values = variable.prior.quantile(np.broadcast_to(column, shape)).reshape(QUANTILE_COUNT, -1)
        if variable.prior.kind != "beta":
            values = np.log(values) if variable.prior.kind == "log_normal" else values
            values = (values - priors.a[indices]) / priors.b[indices]
        quantiles[np.searchsorted(searched_indices, indices[is_searched])] = values.T[is_searched]
    return quantiles
