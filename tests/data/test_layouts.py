import numpy as np
import pytest

import virgil as vg


@pytest.mark.parametrize(
    "layout, path, ra, declination",
    [
        (vg.vlti, "omi_leo/GRAVI.2022-02-28*", 145.2876, 9.8923),
        (vg.vlti, "zoo/gravity_hd100453.fits", 173.2732, -54.3246),
        (vg.chara, "zoo/mircx_cl_lac.fits", 342.897, 52.3393),
    ],
)
def test_layout_baselines_match_real_observations(shared_data, layout, path, ra, declination):
    observed_data = vg.OIData(shared_data / path).take_frames([0])
    simulated_v2 = layout(
        observed_data.stations, declination, ra=ra, dates=observed_data.epochs.mean(), wavel=2e-6
    )["v2"]
    vectors = dict(zip(simulated_v2.stations, simulated_v2.u + 1j * simulated_v2.v, strict=True))
    vectors |= {"-".join(pair.split("-")[::-1]): -uv for pair, uv in vectors.items()}
    expected = np.array([vectors[pair] for pair in observed_data["v2"].stations])
    # Pipelines differ in which end of a baseline comes first; precession is not modelled.
    observed_uv = observed_data["v2"].u + 1j * observed_data["v2"].v
    assert min(np.max(np.abs(sign * observed_uv / expected - 1)) for sign in (1, -1)) < 0.02


def test_vlti_baselines_are_unprojected_at_zenith():
    v2 = vg.vlti("A0-K0", -24.62743, hour_angles=0, wavel=2e-6)["v2"]
    assert (v2.u[0], v2.v[0]) == pytest.approx((106.397 + 14.642, -14.165 + 55.812))
    assert v2.band[0] == 0


def test_layouts_apply_dates_configurations_and_errors():
    assert vg.vlti().counts == {"v2": 252, "cp": 168}
    data = vg.vlti(["small", "UT"], dates=[60000, 60100], hour_angles=[-1, 1], errors={"cp": 2})
    assert data.n_frames == 8 and len(data.stations) == 8
    assert set(data["cp"].error) == {2}
    assert np.unique(np.rint(data.epochs)).tolist() == [60000, 60001, 60100, 60101]
    chara = vg.chara(hour_angles=0, resolving_power=50, observables=["cp", "flux"])
    assert chara.counts == {"cp": 160, "flux": 48}
    assert chara["cp"].wavel / chara["cp"].band == pytest.approx(50)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"configuration": "A0-Z9"}, "Unknown VLTI configuration"),
        ({"declination": 80}, "below the horizon"),
        ({"wavel": [1.6, 1.7]}, "metres"),
        ({"errors": {"v2": 0}}, "positive"),
        ({"hour_angles": [np.nan]}, "finite"),
    ],
)
def test_vlti_raises_on_invalid_arguments(arguments, message):
    with pytest.raises(vg.VirgilError, match=message):
        vg.vlti(**arguments)


@pytest.mark.parametrize(
    "name, stations",
    [("medium", "A0 B5 D0 G1"), ("large", "A0 G1 J2 K0"), ("astrometric", "A0 G1 J2 K0")],
)
def test_vlti_resolves_configuration_names(name, stations):
    assert vg.vlti(name).stations == tuple(stations.split())
