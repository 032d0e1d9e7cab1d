"""Line discs and channel responses as direct sums, computed without virgil's Julia code."""

import numpy as np
from scipy.special import erf

import virgil as vg
from virgil.data.contents import KIND_ABSOLUTE

from .scenes import MAS

SPEED_OF_LIGHT = 299_792.458
FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))
BRACKETT_GAMMA = 2.1661178e-6


def build_panel_rule(edges, node_count):
    """Return the nodes and weights of Gauss-Legendre rules between consecutive `edges`."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    low, half_width = np.asarray(edges)[:-1, None], np.diff(edges)[:, None] / 2
    return (low + half_width * (1 + nodes)).ravel(), (half_width * weights).ravel()


class ReferenceDisk:
    """`disk` as points on a polar grid.

    `brightness(r, theta)` is its emissivity between `radii`, by default that of a RadialPowerLaw.
    `width(r)` is its local width, by default a number.
    """

    def __init__(self, disk, brightness=None, radii=None, width=None, shape=(6, 128)):
        low, high = radii or (disk.profile.r_in, disk.profile.r_out)
        edges = np.geomspace(low, high, shape[0] + 1)
        if disk.v_inf != disk.v_0:  # the outflow law has a kink or a cusp at r_in
            graded_edges = disk.r_in * (1 + np.append(0, 0.2 ** np.arange(1, 8)))
            edges = np.union1d(edges, graded_edges.clip(low, high))
        r, dr = (x[:, None] for x in build_panel_rule(edges, 16))
        theta = 2 * np.pi * (np.arange(shape[1]) + 0.3) / shape[1]
        emissivity = brightness(r, theta) if brightness else r**disk.profile.index
        weight = emissivity * r * dr * np.ones_like(theta)
        inc, pa = np.deg2rad([disk.inc, disk.pa])
        x, y = r * np.cos(theta), r * np.sin(theta) * np.cos(inc)
        rotation = disk.v_in * (r / disk.r_in) ** disk.beta
        outflow = disk.v_0 + (disk.v_inf - disk.v_0) * (1 - disk.r_in / r).clip(0) ** disk.gamma
        velocity = disk.v_sys + np.sin(inc) * (rotation * np.cos(theta) + outflow * np.sin(theta))
        fwhm = (width(r) if width else disk.width) * np.ones_like(weight)
        self.east = (disk.dra + x * np.sin(pa) + y * np.cos(pa)).ravel()
        self.north = (disk.ddec + x * np.cos(pa) - y * np.sin(pa)).ravel()
        self.weight = (disk.strength * weight / weight.sum()).ravel()
        self.velocity = velocity.ravel()
        self.center = disk.line_wavel * (1 + self.velocity / SPEED_OF_LIGHT)
        self.sigma = (disk.line_wavel * fwhm / SPEED_OF_LIGHT / FWHM_PER_SIGMA).ravel()

    def compute_point_fluxes(self, wavel):
        deviates = (wavel - self.center) / self.sigma
        return self.weight * np.exp(-(deviates**2) / 2) / (np.sqrt(2 * np.pi) * self.sigma)

    def compute_coherent_flux(self, u, v, wavel):
        """Return the coherent flux on the baselines `u` and `v` (m), at one wavelength."""
        is_lit = np.abs(wavel - self.center) < 8 * self.sigma
        path = np.outer(u, self.east[is_lit]) + np.outer(v, self.north[is_lit])
        return np.exp(-2j * np.pi * MAS / wavel * path) @ self.compute_point_fluxes(wavel)[is_lit]


def compute_response(offset, band, spread):
    """Return a channel's response, of any scale, at each `offset` (m) from its centre."""
    sigma, half_top = spread / FWHM_PER_SIGMA, np.sqrt(max(band**2 - spread**2, 0)) / 2
    if spread == 0:
        return 1.0 * (np.abs(offset) < half_top)
    if half_top < 1e-3 * sigma:
        return np.exp(-((offset / sigma) ** 2) / 2)
    return erf((offset + half_top) / sigma / 2**0.5) - erf((offset - half_top) / sigma / 2**0.5)


def average_over_channels(compute_coherent_flux, data, edges):
    """Return V = (K * F)/(K * f) for each point of data["visamp"], and K * f.

    `compute_coherent_flux(u, v, wavel)` gives F on arrays of baselines at one wavelength. It must
    be smooth between `edges` (m), which must cover every channel.
    """
    table = data["visamp"]
    wavel, band, spread = table.wavel, table.band, table.spread
    top_hat_edges = np.concatenate([(wavel + sign * band / 2)[spread == 0] for sign in (-1, 1)])
    points, weights = build_panel_rule(np.union1d(edges, top_hat_edges), 8)
    baselines, indices = np.unique([table.u, table.v], axis=1, return_inverse=True)
    fluxes = np.array([compute_coherent_flux(*np.c_[baselines, [0, 0]], x) for x in points])
    visibilities, totals = np.empty(len(table), complex), np.empty(len(table))
    for k, index in enumerate(indices):
        response = weights * compute_response(points - wavel[k], band[k], spread[k])
        totals[k] = response @ fluxes[:, -1].real / response.sum()
        visibilities[k] = response @ fluxes[:, index] / response.sum() / totals[k]
    return visibilities, totals


def predict_visibilities(scene, data):
    """Return the complex visibilities that a likelihood uses at the points of data["visamp"]."""
    kinds = np.full_like(data["visphi"].kind, KIND_ABSOLUTE)
    contents = data._contents.with_columns({"visphi": {"kind": kinds}})
    predictions = vg.predict(scene, vg.OIData.from_contents(contents))
    return predictions["visamp"] * np.exp(1j * np.deg2rad(predictions["visphi"]))
