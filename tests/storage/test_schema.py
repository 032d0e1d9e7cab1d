"""The schema covers every field of every stored type, and its keys match the released files."""

import dataclasses
import inspect
import json

import numpy as np
import pytest

import virgil as vg
from tests.inference.test_process_coordinates import build_problem
from virgil import dist
from virgil.inference.reparameterization.gaussian_processes import add_reparameterizations
from virgil.inference.reparameterization.laplace import Laplace
from virgil.storage import schema
from virgil.storage.checkpoints import compute_fingerprint
from virgil.storage.encoding import decode, encode

SCHEMAS = schema.RECORDS | {
    name: value
    for name, value in vars(schema).items()
    if isinstance(value, schema.Schema) and name != "FIT_RESULT_CACHE"
}
UNMAPPED_FIELDS = {
    "POSTERIOR": {"drop_duplicates", "derived"},
    "FIT_RESULT": {"posterior", "modes"},
    "CHECKPOINT": {"run_states"},
}
"""The constructor arguments that the encoder handles separately."""
PROCESS_DESCRIPTION_KEYS = """kind inc pa power
    latents nodes sigma ell nu jitter ell_theta radius nu_theta order reference_orders
    reference measured
    basis pair_count sign
    curves scalars logits offsets block_bounds weights block_fluxes directions center linear_term
    block flux response"""
"""The keys of the dicts in `Laplace.reparameterizations`, which checkpoints store unchanged."""


def collect_keys(value):
    """The keys of every dict nested in `value`."""
    if isinstance(value, dict):
        return set(value) | collect_keys(list(value.values()))
    return set().union(*map(collect_keys, value)) if isinstance(value, list | tuple) else set()


@pytest.mark.parametrize("name", SCHEMAS)
def test_schema_maps_every_field_once(name):
    mapped_fields = [*SCHEMAS[name].attributes.values(), *UNMAPPED_FIELDS.get(name, ())]
    assert sorted(mapped_fields) == sorted(inspect.signature(SCHEMAS[name].cls).parameters)


def test_schema_maps_cached_properties():
    assert set(schema.FIT_RESULT_CACHE.attributes.values()) <= set(vars(vg.FitResult))


def test_schema_registers_every_prior():
    classes = {record.cls for record in schema.RECORDS.values()}
    assert {getattr(dist, name) for name in dist.__all__} - {dist.Prior} <= classes


def test_add_reparameterizations_uses_the_released_keys():
    posterior = vg.Posterior(*build_problem("field"))
    identity = Laplace(posterior.prior_table, posterior.start, np.eye(posterior.ndim), 0.0)
    descriptions = add_reparameterizations(identity, posterior).reparameterizations
    assert collect_keys(descriptions) == set(PROCESS_DESCRIPTION_KEYS.split())


def test_encode_uses_the_stored_key_of_a_renamed_attribute(monkeypatch):
    @dataclasses.dataclass
    class Interval:
        lower_bound: float

    record = schema.Schema(Interval, "low", low="lower_bound")
    monkeypatch.setitem(schema.RECORDS, "Range", record)
    monkeypatch.setattr("virgil.storage.encoding.RECORD_NAMES", {Interval: "Range"})
    encoded = encode(Interval(2.0))
    assert json.loads(encoded.text) == {"record": ["Range", {"low": 2.0}]}
    assert decode(encoded) == Interval(2.0)


def test_compute_fingerprint_matches_the_released_value():
    priors = [dist.Angle(), dist.Beta(5, 3), dist.HalfNormal(1), dist.IsotropicInclination()]
    priors += [dist.LogNormal(0, 1), dist.LogUniform(0.1, 1), dist.Normal(0, 1)]
    priors += [dist.TruncatedNormal(0, 1, -1, 1), dist.Uniform(0, 1)]
    scene = vg.System({f"p{k}": vg.PointSource(dra=0.5) for k in range(len(priors))})
    priors = {f"p{k}.dra": prior for k, prior in enumerate(priors)}
    posterior = vg.Posterior(scene, priors, noise=vg.Noise(cp_floor=0.1))
    expected = "7f4be5d1fbdfaf04c37ca584c33a1fad0b9b1083e869ccf9434c583495d16a6c"
    assert compute_fingerprint(posterior, True) == expected
