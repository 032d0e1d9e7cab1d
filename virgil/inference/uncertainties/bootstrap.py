"""Parameter errors from fits to resampled data."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from virgil.data import OIData
from virgil.errors import VirgilError
from virgil.likelihood.seeds import spawn_seeds

from ..optimization import Objective, find_optimum
from ..result import FitResult, format_columns, format_value_and_error, list_units
from ..sampling.angles import unwrap_angles
from ..tasks import check_count, run_batches

DRAWS_PER_TASK = 10
MIN_FRAME_COUNT = 5


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The result of `bootstrap`: best fits to resampled data. It prints as a table.

    Parameters
    ----------
    best : FitResult
        The fit to the original data.
    vectors : numpy.ndarray
        The free parameters of each refit, with shape (draws, len(best.labels)), in their units.
    converged : numpy.ndarray of bool
        Whether each refit converged. Those that did not are included in the statistics too.
    """

    best: FitResult
    vectors: np.ndarray
    converged: np.ndarray

    @property
    def draws(self) -> dict[str, Any]:
        """The refitted values of each parameter, by name."""
        return self.best.posterior.unpack(self.vectors)

    @property
    def errors(self) -> dict[str, Any]:
        """The standard deviation of each parameter over the refits, by name."""
        return self.best.posterior.unpack(self.vectors.std(axis=0, ddof=1))

    @property
    def covariance(self) -> np.ndarray:
        """The covariance of the scalar parameters, in the order of `best.labels`."""
        return np.atleast_2d(np.cov(self.vectors, rowvar=False))

    def __repr__(self) -> str:
        units = list_units(self.best.posterior)
        columns = self.best.labels, self.best.vector, self.vectors.std(axis=0, ddof=1), units
        rows = [
            (label, *format_value_and_error(value, error), unit)
            for label, value, error, unit in zip(*columns, strict=True)
        ]
        table = format_columns([("parameter", "value", "bootstrap error", "unit"), *rows], "<><<")
        return f"{table}\n{self.converged.sum()} of {self.converged.size} refits converged"


def bootstrap(
    best: FitResult,
    draws: int = 200,
    *,
    by: str | None = None,
    seed: int | None = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> Bootstrap:
    """Estimate parameter errors by refitting resampled clusters of the data.

    Resampling whole clusters preserves the correlations within each one.

    Parameters
    ----------
    best : FitResult
        The result of `fit`. Each refit is a local fit from its values, with its noise model.
    draws : int, default 200
        The number of refits, at least 2.
    by : {"frames", "baselines"}, optional
        The clusters. "frames" draws frames with replacement. "baselines" gives the spectrum of each
        baseline or triangle in each frame an exponentially distributed weight, so one frame is
        enough. The default is "frames" if every data set has at least 5, and otherwise "baselines".
    seed : int or None, default 0
        Seeds the resampling. None gives a different result each time.
    executor : concurrent.futures.Executor, optional
        Runs the refits in parallel. The result does not depend on it.
    progress : bool, default True
        Whether a long run shows a progress bar.

    Returns
    -------
    Bootstrap
        The refitted values, with their `errors` and `covariance`.

    Raises
    ------
    VirgilError
        If `best` has no data, `draws` or `by` is invalid, or `by` is "frames" and no data set has
        more than one frame.

    Examples
    --------
    >>> star = vg.UniformDisk(1.5)
    >>> best = vg.fit(star, {"diam": dist.Uniform(0, 3)}, vg.simulate(star, "vlti"))
    >>> vg.bootstrap(best, 20).draws["diam"].shape
    (20,)
    """
    check_count("draws", draws, 2)
    frame_counts = [data.n_frames for data in best.posterior.data_sets]
    if not best.posterior.terms:
        raise VirgilError("best must be a fit to data, got a fit with no data sets")
    if by not in (None, "frames", "baselines"):
        raise VirgilError(f'by must be "frames" or "baselines", got {by!r}')
    if by == "frames" and max(frame_counts, default=0) == 1:
        raise VirgilError(
            'by="frames" requires a data set with more than one frame, got 1: use by="baselines"'
        )
    uses_frames = by == "frames" or (by is None and min(frame_counts, default=0) >= MIN_FRAME_COUNT)
    resample = _resample_frames if uses_frames else _reweight_spectra
    task, seeds = functools.partial(_refit_batch, best, resample), spawn_seeds(seed, draws)
    results = run_batches(task, seeds, DRAWS_PER_TASK, executor, "Bootstrapping", progress)
    vectors, converged = map(np.array, zip(*results, strict=True))
    return Bootstrap(best, unwrap_angles(best.posterior, vectors), converged)


def _resample_frames(data: OIData, rng: np.random.Generator) -> OIData:
    return data.take_frames(rng.integers(data.n_frames, size=data.n_frames))


def _reweight_spectra(data: OIData, rng: np.random.Generator) -> OIData:
    """Give each spectrum a random weight.

    Drawing with replacement would not work: a duplicated triangle counts once, and a few distinct
    spectra may leave a parameter unconstrained.
    """
    errors = {}
    for name in data:
        rows, row_indices = np.unique(data[name].row, return_inverse=True)
        errors[name] = data[name].error / np.sqrt(rng.exponential(size=rows.size))[row_indices]
    return data.with_errors(errors)


def _refit_batch(
    best: FitResult, resample: Callable[[OIData, np.random.Generator], OIData], seeds: Sequence[int]
) -> list[tuple[np.ndarray, bool]]:
    results = []
    for rng in map(np.random.default_rng, seeds):
        data_sets = [resample(data, rng) for data in best.posterior.data_sets]
        other_terms = [term.resample(rng) for term in best.posterior.other_terms]
        objective = Objective(best.posterior.replace(data=data_sets + other_terms))
        optimum = find_optimum(objective, objective.to_point(best.vector))
        results.append((optimum.vector, optimum.converged))
    return results
