"""Random line discs, and their errors against direct sums."""

import numpy as np

import virgil as vg

from .reference_lines import BRACKETT_GAMMA, SPEED_OF_LIGHT, ReferenceDisk, predict_visibilities


def draw_disk(rng, inc, speed_per_width):
    """Return a `LineDisk` and its `ReferenceDisk`, whose projected speed spans so many widths."""
    r_in = rng.uniform(0.2, 1.0)
    r_out, v_in = r_in * np.exp(rng.uniform(0.3, 3.0)), rng.uniform(100, 500)
    fields = {"inc": inc, "pa": rng.uniform(0, 360), "v_sys": rng.uniform(-100, 100)}
    fields["beta"] = rng.choice([-0.5, -1.0, rng.uniform(-1, 0)])
    speed = v_in
    if rng.random() < 0.5:
        fields |= {"v_0": rng.uniform(-50, 50), "v_inf": rng.uniform(0, 1.5) * v_in}
        fields["gamma"] = rng.choice([1.0, 2.0, rng.uniform(0.5, 3)])
        speed = max(v_in, fields["v_inf"])
    width = speed * max(np.sin(np.deg2rad(inc)), 0.05) / speed_per_width

    if rng.random() < 0.5:
        index = rng.uniform(-3.5, 0.5)
        profile, compute_radial = vg.RadialPowerLaw(r_in, r_out, index), lambda r: r**index
    else:
        radius, sigma = (r_in + r_out) / 2, (r_out - r_in) / 12
        profile = vg.GaussianRing(radius, sigma)

        def compute_radial(r):
            return np.exp(-(((r - radius) / sigma) ** 2) / 2)

    cosines, sines = rng.uniform(-0.2, 0.2, (2, rng.choice([0, 0, 1, 3])))
    if cosines.size:
        fields["harmonics"] = vg.Harmonics(cosines, sines)

    def compute_brightness(r, theta):
        angles = np.outer(np.arange(1, cosines.size + 1), theta)
        return compute_radial(r) * (1 + cosines @ np.cos(angles) + sines @ np.sin(angles))

    # The line's peak is a few times the continuum.
    strength = 3 * BRACKETT_GAMMA * width * (1 + speed_per_width) / SPEED_OF_LIGHT
    disk = vg.LineDisk(profile, BRACKETT_GAMMA, strength, v_in, r_in, width, **fields)
    shape = 8 + int(speed_per_width), 96 + 20 * int(speed_per_width)
    return disk, ReferenceDisk(disk, compute_brightness, (r_in, r_out), shape=shape)


def measure_errors(disk, reference, channel_count):
    """Return the largest errors in V of `disk` beside a point: in `model`, and in a likelihood."""
    margin = 3 * reference.sigma.max()
    wavel = np.linspace(
        reference.center.min() - margin, reference.center.max() + margin, channel_count
    )
    data = vg.vlti(hour_angles=1, wavel=wavel, observables=["visamp", "visphi"], bandwidth=False)
    scene, table = vg.System(star=vg.PointSource(), gas=disk), data["visamp"]
    expected = np.empty(len(table), complex)
    for channel_wavel in np.unique(table.wavel):
        rows = table.wavel == channel_wavel
        u, v = np.append(table.u[rows], 0), np.append(table.v[rows], 0)
        fluxes = 1 + reference.compute_coherent_flux(u, v, channel_wavel)
        expected[rows] = fluxes[:-1] / fluxes[-1]
    results = scene.model(table.u, table.v, table.wavel), predict_visibilities(scene, data)
    return tuple(np.abs(actual - expected).max() for actual in results)
