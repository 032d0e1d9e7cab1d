"""The values that figures of an orbit plot: its curves, and the data that measure it."""

from typing import Any

import numpy as np

from virgil import core
from virgil.data import OIData
from virgil.errors import VirgilError
from virgil.inference.run import Run
from virgil.likelihood.orbit_term import OrbitTerm, get_orbit, select_orbit
from virgil.likelihood.posterior import Posterior
from virgil.models import KeplerOrbit
from virgil.parameters.expressions.expansion import fold_expressions
from virgil.parameters.node import Node
from virgil.parameters.paths import find_nodes

from .plot_data import get_first_mode_run

CURVE_POINT_COUNT = 400
DEFAULT_DRAW_COUNT = 60


class OrbitPlotData:
    """One orbit of a result or a scene, with its data and any additional `data`."""

    def __init__(self, source: Any, data: Any, orbit: str | None, draws: int) -> None:
        items = [] if data is None else list(data) if isinstance(data, list | tuple) else [data]
        if not all(isinstance(item, OrbitTerm | OIData) for item in items):
            raise VirgilError(f"data must be Astrometry, RadialVelocities or OIData, got {data!r}")
        self.caption, self.draws = "", []
        if isinstance(source, Node):
            self.scene, self.path = source, select_orbit([source], (), orbit)[1]
        else:
            run, self.caption = get_first_mode_run(source)
            posterior = run.posterior
            index, self.path = select_orbit(posterior.scenes, posterior.variables, orbit)
            self.scene = posterior.scenes_at(run.best.vector)[index]
            if run.is_sampled:
                self.draws = [posterior.scenes_at(x)[index] for x in run.select_vectors(draws)]
            items[:0] = posterior.data_sets + [
                term._replace(orbit=term.orbit_path)
                for term in posterior.other_terms
                if isinstance(term, OrbitTerm) and term.scene_index == index
            ]
        dates = [x[name].mjd for x in items if isinstance(x, OIData) for name in x]
        self.interferometric_epochs = np.unique(np.concatenate([[], *dates]).round(2))
        terms = [
            term._replace(orbit=self.path) if term.orbit is None else term
            for term in items
            if isinstance(term, OrbitTerm)
        ]
        self.dates = np.concatenate([self.interferometric_epochs, *(x.mjd for x in terms)])
        """The MJDs of all the data."""
        self.orbit = self.get_orbit()
        self.terms: list[tuple[Any, dict[str, np.ndarray]]] = []
        """Each term that measures the orbit, with its predictions."""
        if terms:
            bound = Posterior(self.scene, {}, terms)  # type: ignore[arg-type]
            predictions = core.compute_predictions(bound.likelihood, bound.start_values)
            pairs = zip(bound.other_terms, predictions, strict=True)
            self.terms = [pair for pair in pairs if vars(pair[0])["orbit_path"] == self.path]

    def select_terms[Term](self, term_type: type[Term]) -> list[tuple[Term, dict[str, np.ndarray]]]:
        """Select the entries of `terms` that have one type."""
        return [pair for pair in self.terms if isinstance(pair[0], term_type)]

    def get_orbit(self, scene: Node | None = None) -> KeplerOrbit:
        """Get the orbit of one of `draws`, or by default that of the best scene."""
        mjd = float(np.median(self.dates)) if self.dates.size else 0.0
        return get_orbit(fold_expressions(scene or self.scene, MJD=mjd), self.path)

    def compute_motion(
        self, mjd: Any, scene: Node | None = None, barycentric: bool = True
    ) -> core.OrbitMotion:
        """Compute the orbit's offsets and velocities, by default in the best scene."""
        handle = (self.scene if scene is None else scene).handle
        return core.compute_orbit_motion(handle, self.path, barycentric, np.array(mjd, float))

    def find_periastron(self, scene: Node | None = None) -> float:
        """Find the MJD of the last periastron before the middle of the data."""
        orbit = self.get_orbit(scene)
        t_peri = orbit.t_ref + orbit.dt_peri
        middle = np.median(self.dates) if self.dates.size else t_peri
        return t_peri + orbit.period * np.floor((middle - t_peri) / orbit.period)

    def sample_cycle(self, scene: Node | None = None) -> np.ndarray:
        """Choose the MJDs of one cycle from `find_periastron`, densest where the motion is fast."""
        orbit = self.get_orbit(scene)
        angles = np.linspace(0, 2 * np.pi, CURVE_POINT_COUNT)
        phases = (angles - orbit.ecc * np.sin(angles)) / (2 * np.pi)
        return self.find_periastron(scene) + orbit.period * phases


def collect_orbits(run: Run) -> list[OrbitPlotData]:
    """Collect each orbit of `run` that has velocities or positions, or else each distinct one."""
    posterior = run.posterior
    paths = [term.orbit_path for term in posterior.other_terms if isinstance(term, OrbitTerm)]
    scene = posterior.scenes_at(run.best.vector)[0]
    paths_by_orbit = {x: prefix.removesuffix(".") for prefix, x in find_nodes(scene, KeplerOrbit)}
    paths = list(dict.fromkeys(paths or paths_by_orbit.values()))
    return [OrbitPlotData(run, None, path, DEFAULT_DRAW_COUNT) for path in paths]
