"""The function with which each package reads OIFITS files into arrays."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from timing import time_call


def _get_reader(side: str) -> Callable[..., Any]:
    """Return a function of the files and of the INSNAME, which only the peers need."""
    if side == "virgil":
        from virgil import OIData

        return lambda files, insname: OIData(files)
    if side == "virgil-astro":
        from virgil.oifits import read_oifits

        return read_oifits
    from astropy.coordinates import EarthLocation
    from astropy.utils import data, iers

    # Prevent PMOIRED from downloading the observatory's position, which must not be timed.
    data.conf.allow_internet = iers.conf.auto_download = False
    paranal = EarthLocation.from_geodetic(-70.405, -24.627, 2635)
    EarthLocation.of_site = lambda *_, **__: paranal
    from pmoired.oifits import loadOI

    return partial(loadOI, verbose=0, withHeader=True)


def time_reading(side: str, cases: list[list[str]], budget_seconds: float) -> list[float | None]:
    """Return the seconds to read each list of files, or None where a peer raises."""
    warnings.simplefilter("ignore")
    reader, seconds = _get_reader(side), []
    for files in cases:
        insname = "GRAVITY_SC" if "GRAVI" in files[0] else None
        try:
            seconds.append(time_call(partial(reader, insname=insname), [files], budget_seconds))
        except Exception as error:
            if side == "virgil":
                raise
            print(f"{side} failed to read {files[0]}: {error}", file=sys.stderr)
            seconds.append(None)
    return seconds
