"""Released formats of stored data sets."""

import json
from pathlib import Path

import numpy as np
import pytest

from virgil import OIData


def load_example(version):
    path = Path(__file__).with_name("examples") / f"format_{version}.json"
    return json.loads(path.read_text())


@pytest.mark.parametrize("version", [1, 2])
def test_from_plain_loads_released_formats(version):
    arrays, metadata = load_example(version)
    assert metadata["version"] == version
    data = OIData.from_plain(arrays, metadata)
    loaded_arrays, _ = data.to_plain()
    for key, values in arrays.items():
        np.testing.assert_array_equal(loaded_arrays[key], values)
    assert set(data["visphi"].order) == {version}


@pytest.mark.parametrize("version", [2, 3])
def test_to_plain_writes_the_keys_of_its_format(version):
    expected_arrays, expected_metadata = load_example(version)
    arrays, metadata = OIData.from_plain(expected_arrays, expected_metadata).to_plain()
    assert arrays.keys() == expected_arrays.keys()
    assert json.loads(json.dumps(metadata)) == expected_metadata


def test_format_2_keeps_its_likelihood():
    data = OIData.from_plain(*load_example(2))
    assert data._contents.velocity_frame == "topocentric" and not data["visphi"].spread.any()
    assert set(data["visphi"].degree) == {2}


def test_format_3_loads_spectral_options():
    data = OIData.from_plain(*load_example(3))
    assert data.velocity_frame == "barycentric" and set(data["v2"].degree) == {1}
    assert set(data["flux"].spread) == {1e-9} and data["flux"].transmission.min() < 0.6
