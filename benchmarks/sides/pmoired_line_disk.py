"""PMOIRED's fit of the Brγ disc of α Col, with the model and the start of its fourth example."""

import time
from typing import Any

import pmoired

STAR_DIAMETER = 0.67432  # mas
START = {"V0": -70.0, "ac": 2.0, "al": 5.5}
START |= {"kep,Vin": 350.0, "kep,incl": 35.0, "kep,projang": 10.0, "kep,line_1_EW": 0.7}
MODEL = {
    "star,ud": STAR_DIAMETER,
    "star,f": 0.75,
    "disk,f": 0.25,
    "disk,fwhm": f"$ac*{STAR_DIAMETER}",
    "disk,incl": "$kep,incl",
    "disk,projang": "$kep,projang",
    "kep,diamin": STAR_DIAMETER,
    "kep,beta": -0.5,
    "kep,line_1_fwhm": f"$al*{STAR_DIAMETER}",
    "kep,line_1_wl0": "2.16612*(1 + $V0/299792.458)",
}


def time_fit(paths: list[str]) -> dict[str, Any]:
    data = pmoired.OI(paths, verbose=False)
    data.setupFit(
        {
            "obs": ["V2", "DPHI"],
            "wl ranges": [(2.1625, 2.1685)],
            "continuum ranges": [(2.0, 2.1635), (2.1675, 3.0)],
        }
    )
    start_time = time.perf_counter()
    data.doFit(MODEL | START, fitOnly=list(START), verbose=0)
    return {"seconds": time.perf_counter() - start_time, "inc": data.bestfit["best"]["kep,incl"]}
