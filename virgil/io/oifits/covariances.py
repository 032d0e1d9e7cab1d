"""The covariance images that fouriever (Kammerer et al. 2020) appends to OIFITS files."""

from collections.abc import Sequence

import numpy as np

from virgil.data.correlations import CorrelationPairs
from virgil.errors import VirgilError

from .grid import Grid

COVARIANCE_EXTENSIONS = {"v2": "V2COV", "cp": "CPCOV"}
COEFFICIENT_TOLERANCE = 1e-5  # single precision can round a coefficient past ±1


def apply_covariances(
    grids: Sequence[Grid], images: Sequence[np.ndarray], name: str
) -> CorrelationPairs:
    """Replace the errors of `grids`, point their CORRINDX at `name`, and return its coefficients.

    Each image has the shape (exposures, points, points). Its matrices run over the rows of the
    grids in turn, with the channel varying fastest. Closure phases are in radians.
    """
    shapes = [np.shape(image) for image in images]
    point_count = sum(grid.value.size for grid in grids)
    is_square = all(len(shape) in (2, 3) and shape[-1] == shape[-2] for shape in shapes)
    if not is_square or sum(np.prod(shape[:-1]) for shape in shapes) != point_count:
        raise VirgilError(
            f"{name} has the shape {', '.join(map(str, shapes))}, but its tables have "
            f"{point_count} points. Recompute the extension or remove it."
        )
    errors, pairs, start = [], [], 1
    for image in images:
        for matrix in np.asarray(image, dtype=float).reshape(-1, *image.shape[-2:]):
            error = np.sqrt(matrix.diagonal().clip(min=0))
            i, j = np.nonzero(np.triu(matrix, 1))
            with np.errstate(divide="ignore", invalid="ignore"):
                value = matrix[i, j] / (error[i] * error[j])
            is_valid = np.isfinite(value)
            pairs.append((start + i[is_valid], start + j[is_valid], value[is_valid]))
            errors.append(error)
            start += len(error)
    i, j, value = map(np.concatenate, zip(*pairs, strict=True))
    if np.any(np.abs(value) > 1 + COEFFICIENT_TOLERANCE):
        raise VirgilError(f"{name} has correlation coefficients outside -1 to 1.")

    error, start = np.concatenate(errors), 0
    for grid in grids:
        scale = 180 / np.pi if grid.observable == "cp" else 1.0
        row_count, channel_count = grid.value.shape
        grid.error = scale * error[start : start + grid.value.size].reshape(grid.value.shape)
        grid.corrname, grid.corrindx = name, 1 + start + channel_count * np.arange(row_count)
        start += grid.value.size
    return CorrelationPairs(i, j, value.clip(-1, 1))
