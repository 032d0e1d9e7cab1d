"""A mutated OIFITS file is either read correctly or raises `VirgilError`."""

import re

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic_oifits import (
    add_correlations,
    assert_data_equal,
    build_hdus,
    make_night,
)
from virgil import OIData, VirgilError

BASE_SETTINGS = settings(derandomize=True, deadline=None, database=None)
DTYPES = ["f8", "f4", "i4", "u2", "S24", "c16", bool]


def make_tables():
    tables = add_correlations(make_night())
    del tables["OI_VIS"], tables["OI_FLUX"]
    tables["OI_VIS2"]["FLAG"][3, 1:3] = True
    return tables


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mutations")
    build_hdus(make_tables()).writeto(directory / "clean.fits")
    return directory / "mutant.fits", directory / "clean.fits", OIData(directory / "clean.fits")


def check_mutant(path, reference_data, removed_tables=()):
    """Assert that reading raises, adds a note, or gives the reference minus `removed_tables`."""
    try:
        data = OIData(path)
    except VirgilError as error:
        assert path.name in str(error) or "EFF_BAND" in str(error) or "contain" in str(error)
        return
    removed_tables = [*removed_tables, *re.findall(r"looks like (\w+)", str(data))]
    remaining_names = [
        name for name, table in [("v2", "OI_VIS2"), ("cp", "OI_T3")] if table not in removed_tables
    ]
    expected = reference_data.select(observables=remaining_names)
    if any("OI_CORR" in note for note in data.audit.notes):
        assert data.counts == expected.counts
        for name in remaining_names:
            np.testing.assert_allclose(np.sort(data[name].value), np.sort(expected[name].value))
    else:
        assert_data_equal(data, expected)


def mutate_tables(tables, draw):
    """Apply one change that keeps the file valid FITS; return the tables that it removes."""
    name = draw(st.sampled_from(list(tables)))
    table = tables[name]
    column = draw(st.sampled_from(table.colnames))
    action = draw(st.sampled_from(["table", "column", "keyword", "narrow", "retype", "shuffle"]))
    if action == "table":
        del tables[name]
        return [name]
    if action == "column" and len(table.colnames) > 1:
        del table[column]
    elif action == "keyword" and table.meta:
        del table.meta[draw(st.sampled_from(list(table.meta)))]
    elif action == "narrow" and table[column].ndim == 2:
        table[column] = table[column][:, :-1] if table[column].shape[1] > 1 else table[column]
    elif action == "narrow" and name == "OI_WAVELENGTH":
        tables[name] = table[:-1]
    elif action == "retype" and table[column].dtype.kind in "biuf":
        cast = table[column].astype(draw(st.sampled_from(DTYPES)))
        # A cast that changes the values yields another valid file, which no reader can detect.
        if cast.dtype.kind in "Sc" or np.array_equal(cast, table[column]):
            table[column] = cast
    elif action == "shuffle":
        table = table[draw(st.permutations(table.colnames))]
        rows = range(len(table))
        tables[name] = table if name == "OI_WAVELENGTH" else table[draw(st.permutations(rows))]
    return []


@settings(BASE_SETTINGS, max_examples=30)
@given(st.data())
def test_oidata_handles_mutated_tables_columns_and_keywords(files, data):
    path, _, reference_data = files
    tables = make_tables()
    removed_tables = [name for _ in range(3) for name in mutate_tables(tables, data.draw)]
    order = data.draw(st.permutations(list(tables)))
    build_hdus({name: tables[name] for name in order}).writeto(path, overwrite=True)
    check_mutant(path, reference_data, removed_tables)


@settings(BASE_SETTINGS, max_examples=100)
@given(st.data())
def test_oidata_handles_mutated_bytes(files, data):
    path, source, reference_data = files
    content = source.read_bytes()
    cards = [n for n in range(0, len(content), 80) if content[n + 8 : n + 10] == b"= "]
    start = data.draw(st.sampled_from(cards))
    key = content[start : start + 8].decode().strip()
    action = data.draw(st.sampled_from(["truncate", "drop", "retype"]))
    if action == "truncate":
        # Truncation between two HDUs yields a valid file, so truncate inside a card.
        size = start + data.draw(st.integers(1, 79))
        path.write_bytes(content[:size])
    else:
        value = data.draw(st.sampled_from([True, -1, 10**12, 2.5, "text", ""]))
        card = " " * 80 if action == "drop" else str(fits.Card(key, value))
        path.write_bytes(content[:start] + card.encode() + content[start + 80 :])
    check_mutant(path, reference_data)
