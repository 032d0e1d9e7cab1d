"""Simulated tables, and a likelihood by dense covariance matrices to check Julia's against."""

from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import linalg, special, stats

from virgil.bridge import call
from virgil.likelihood.noise import DEFAULTS

MAS = np.pi / 180 / 3600e3
PHASES = ("cp", "visphi")


@cache
def load_probes():
    """Define the entry points of likelihood_probes.jl in the Julia session, once."""
    path = Path(__file__).parent / "likelihood_probes.jl"
    call("evaluate", path.read_text(encoding="utf-8"))


def call_probe(name, *arguments):
    load_probes()
    return call(name, *arguments)


class Binary:
    """Two point sources, the second with a spectral slope."""

    def __init__(self, ratio=0.3, dra=3.0, ddec=-2.0):
        self.ratio, self.dra, self.ddec = ratio, dra, ddec

    def compute_flux(self, wavel):
        return 1 + self.ratio * (wavel / 1.65e-6) ** 2

    def compute_visibility(self, u, v, wavel):
        """The visibility at u and v cycles per mas."""
        phasor = np.exp(-2j * np.pi * (u * self.dra + v * self.ddec))
        return (1 + (self.compute_flux(wavel) - 1) * phasor) / self.compute_flux(wavel)

    def compute_product(self, table):
        if "u1" in table:
            u1, v1, u2, v2 = (table[key] for key in ("u1", "v1", "u2", "v2"))
            baselines = [(u1, v1), (u2, v2), (-u1 - u2, -v1 - v2)]
        else:
            baselines = [(table["u"], table["v"])]
        wavel = table["wavel"]
        return np.prod(
            [
                self.compute_visibility(u * MAS / wavel, v * MAS / wavel, wavel)
                for u, v in baselines
            ],
            0,
        )


def build_layout(name, telescopes=4, frames=2, channels=5, kind=0, **constants):
    """The columns of one observable but for `value` and `error`."""
    positions = np.random.default_rng(0).uniform(-60, 60, (frames, telescopes, 2))
    is_triangle = name in ("cp", "t3amp")
    sets = np.array(list(combinations(range(telescopes), 3 if is_triangle else 2)))
    frame, row, channel = np.indices((frames, len(sets), channels)).reshape(3, -1)
    stations = sets[row].T
    table = {f"sta{k + 1}": station for k, station in enumerate(stations)}
    for k, suffix in enumerate("12" if is_triangle else [""]):
        leg = positions[frame, stations[k + 1]] - positions[frame, stations[k]]
        table["u" + suffix], table["v" + suffix] = leg.T.copy()
    table |= {key: np.full(len(row), value) for key, value in constants.items()}
    return table | {
        "wavel": 1.5e-6 + 0.3e-6 * channel / channels,
        "band": np.zeros(len(row)),
        "mjd": 60000.0 + frame,
        "frame": frame,
        "row": frame * len(sets) + row,
        "kind": np.full(len(row), kind),
        "continuum": channel != 2,
    }


def get_row_indices(table):
    return [np.flatnonzero(table["row"] == row) for row in np.unique(table["row"])]


def build_incidence_matrix(table, by):
    """The triangle-by-baseline matrix, with a column for each baseline and value of `by`."""
    columns, entries = {}, []
    for i in range(len(table["row"])):
        a, b, c = (table[f"sta{k}"][i] for k in (1, 2, 3))
        for s, t in ((a, b), (b, c), (c, a)):
            key = (min(s, t), max(s, t), *(table[name][i] for name in by))
            entries.append((i, columns.setdefault(key, len(columns)), np.sign(t - s)))
    matrix = np.zeros((len(table["row"]), len(columns)))
    for i, j, sign in entries:
        matrix[i, j] = sign
    return matrix


def compute_true_values(name, table, scene, total_flux=1.0):
    """Each point's model, before any continuum is taken out; phases in degrees."""
    wavelengths = np.unique(table["wavel"])
    middle = wavelengths[(len(wavelengths) - 1) // 2]
    flux = scene.compute_flux(table["wavel"]) * (table["wavel"] / middle) ** table.get(
        "flux_exponent", 0
    )
    if name == "flux":
        return flux
    visibility = scene.compute_product(table)
    if name in PHASES:
        return np.degrees(np.angle(visibility))
    if name.startswith("vis_") or table["kind"][0] == 2:
        visibility = visibility * total_flux * flux / scene.compute_flux(middle)
    parts = {"v2": abs(visibility) ** 2, "vis_re": visibility.real, "vis_im": visibility.imag}
    return parts.get(name, abs(visibility))


def simulate_table(name, scene, rng, **shape):
    """A noisy table. Closure phases have equal errors and close; the other errors differ."""
    table = build_layout(name, **shape)
    n = len(table["row"])
    error = rng.uniform(1, 2, n) * (2.0 if name in PHASES else 0.02)
    noise = error * rng.normal(size=n)
    if name == "cp":
        matrix = build_incidence_matrix(table, ("frame", "wavel"))
        error, noise = np.full(n, 2.0), matrix @ rng.normal(0, 2 / np.sqrt(3), matrix.shape[1])
    return table | {"value": compute_true_values(name, table, scene) + noise, "error": error}


def compute_dense_loglike(name, table, scene, correlation=None, closure="correlated", **overrides):
    noise = DEFAULTS | overrides
    is_phase, n = name in PHASES, len(table["row"])
    unit = np.pi / 180 if is_phase else 1.0
    value, error = table["value"] * unit, table["error"] * unit
    model = compute_true_values(name, table, scene, noise["total_flux"]) * unit

    null_directions = []  # the directions that a differential quantity cannot see
    for row in get_row_indices(table) if name == "flux" or table["kind"][0] == 1 else []:
        x = 1e-6 / table["wavel"][row]
        order = table["order"][row[0]] if "order" in table else int(is_phase)
        shapes = linalg.orth(np.vander(x - x.mean(), order + 1))
        weights = (is_phase | table["continuum"][row]) / error[row]
        projection = shapes @ np.linalg.pinv(weights[:, None] * shapes) * weights
        if is_phase:
            difference = np.unwrap(model[row] - value[row])
            model[row] = value[row] + difference - projection @ difference
        else:
            model[row] *= (projection @ value[row]) / (projection @ model[row])
            shapes = shapes * model[row, None] / np.average(value[row], weights=weights**2)
        null_directions.append(np.eye(n)[:, row] @ shapes)

    variance = (noise[f"{name}_scale"] * error) ** 2 + (noise[f"{name}_floor"] * unit) ** 2
    variance = variance + (noise.get(f"{name}_relative_floor", 0) * model) ** 2
    correlation = np.eye(n) if correlation is None else correlation
    shared_mask = (table["row"][:, None] == table["row"]) * 1.0
    if name == "cp" and closure == "correlated":
        legs, frame_legs = (
            build_incidence_matrix(table, ("frame", "wavel")),
            build_incidence_matrix(table, ("frame",)),
        )
        correlation, shared_mask = legs @ legs.T / 3 @ correlation, frame_legs @ frame_legs.T / 3
    basis = linalg.orth(correlation, 1e-9)
    dof_fractions = (basis**2).sum(1)
    offset = noise.get(f"{name}_offset", 0) * unit
    covariance = np.sqrt(np.outer(variance, variance)) * correlation + offset**2 * shared_mask
    gains = noise.get(f"{name}_gain", 0) ** 2 * shared_mask
    gains += noise.get(f"{name}_frame_gain", 0) ** 2 * (table["frame"][:, None] == table["frame"])
    covariance += gains * np.outer(model, model)

    loglike, deviation = 0.0, model - value
    if null_directions:
        null_directions = np.hstack(null_directions)
        basis = linalg.null_space(null_directions.T)
        loglike -= np.linalg.slogdet(null_directions.T @ null_directions)[1] / 2
    if is_phase:
        kappa = 1 / (variance + offset**2)
        excess = np.log(np.sqrt(2 * np.pi * kappa) * special.i0e(kappa))
        loglike -= dof_fractions @ (kappa * (1 - np.cos(deviation)) ** 2 / 2 + excess)
        deviation = np.sin(deviation)
    normal = stats.multivariate_normal(cov=basis.T @ covariance @ basis)
    return loglike + normal.logpdf(basis.T @ deviation)


class Likelihood:
    """Julia's likelihood of some tables, fed with visibilities from NumPy."""

    def __init__(self, tables, **options):
        self.handle = call("build_data", {"observables": tables, "smearing": "none"} | options)
        self.samples = call_probe("get_data_samples", self.handle)

    def build_inputs(self, scene, **noise):
        samples = self.samples
        return [
            scene.compute_visibility(samples["u"], samples["v"], samples["wavel"]),
            scene.compute_flux(samples["wavelengths"]),
            np.array(list((DEFAULTS | noise).values()), float),
        ]

    def evaluate(self, *inputs):
        return call_probe("evaluate_visibility_likelihood", self.handle, *inputs)

    def __call__(self, scene, **noise):
        return self.evaluate(*self.build_inputs(scene, **noise))

    def draw(self, scene, seed, **noise):
        predicted = self(scene, **noise)["predicted"]
        return call_probe(
            "draw_noisy_values", self.handle, predicted, self.build_inputs(scene, **noise)[2], seed
        )
