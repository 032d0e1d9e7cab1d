"""Conversion of dates, in the forms that observers publish, to MJD."""

from typing import Any

import numpy as np

from virgil.errors import VirgilError
from virgil.parameters.validation import to_float_array
from virgil.quiet import suppress_warnings

MJD_ZERO_POINT = 2_400_000.5
JD_ZERO_POINTS = {"mjd": MJD_ZERO_POINT, "jd": 0.0, "rjd": 2_400_000.0}
"""The Julian date at which each count of days is zero."""
YEAR_FORMATS = ("byear", "jyear", "decimalyear")
YEAR_RANGE = (1700, 2200)
"""Undeclared numbers that all lie in this range are probably years."""
MIN_JD = 2e6


def convert_to_mjd(dates: Any, time_format: str | None = None, label: str = "mjd") -> np.ndarray:
    """Convert MJDs, JDs, ISO dates, datetimes or a `Time` to a 1-D array of MJDs.

    `time_format` declares what numbers mean: a key of `JD_ZERO_POINTS`, or one of `YEAR_FORMATS`.
    """
    if time_format not in (None, *JD_ZERO_POINTS, *YEAR_FORMATS):
        names = ", ".join(map(repr, (*JD_ZERO_POINTS, *YEAR_FORMATS)))
        raise VirgilError(f"time_format must be one of {names}, got {time_format!r}")
    if _is_calendar_date(dates):
        return _parse_calendar_dates(dates, label)
    numbers = np.atleast_1d(to_float_array(dates, label, unit="MJD"))
    if time_format in YEAR_FORMATS:
        return _convert_years(numbers, time_format, label)
    is_jd = numbers > MIN_JD
    if time_format is None:
        if numbers.size and _are_years(numbers):
            raise VirgilError(
                f"{label} looks like decimal years, such as {numbers.flat[0]:.4f}: pass "
                'time_format="byear" (Besselian), "jyear" (Julian) or "decimalyear" (the fraction '
                'of a calendar year), or "mjd" if they are MJDs'
            )
        return np.where(is_jd, numbers - MJD_ZERO_POINT, numbers)
    if (is_invalid := is_jd != (time_format == "jd")).any():
        raise VirgilError(
            f"{label} has the value {numbers[is_invalid][0]}, which is not in "
            f'time_format={time_format!r}; "rjd" is JD - 2400000, and "mjd" is JD - 2400000.5'
        )
    return numbers + (JD_ZERO_POINTS[time_format] - MJD_ZERO_POINT)


def _are_years(numbers: np.ndarray) -> bool:
    return bool(((YEAR_RANGE[0] < numbers) & (numbers < YEAR_RANGE[1])).all())


def _is_calendar_date(dates: Any) -> bool:
    """Whether `dates` are strings, datetimes or `Time` objects."""
    array = np.asarray(dates, dtype=object if isinstance(dates, list | tuple) else None)
    first = array.flat[0] if array.size else None
    is_date = isinstance(first, str | bytes | np.datetime64)
    return is_date or hasattr(first, "isoformat") or hasattr(first, "jd1")


def _parse_calendar_dates(dates: Any, label: str) -> np.ndarray:
    from astropy.time import Time

    def parse_date(date: Any) -> float:
        try:
            return Time(date.isoformat() if hasattr(date, "isoformat") else date).utc.mjd
        except ValueError:
            raise VirgilError(
                f"{label} must be numbers or ISO dates, such as 2021-08-15 or "
                f"2021-08-15T03:20:00, got {str(date)!r}"
            ) from None

    # ERFA warns of a "dubious year" before 1960 and after the known leap seconds.
    with suppress_warnings(UserWarning):
        return np.array([parse_date(date) for date in np.ravel(dates)])


def _convert_years(years: np.ndarray, time_format: str, label: str) -> np.ndarray:
    from astropy.time import Time

    if not _are_years(years):
        raise VirgilError(
            f"{label} must be years from {YEAR_RANGE[0]} to {YEAR_RANGE[1]} for "
            f"time_format={time_format!r}, got {years.min()} to {years.max()}"
        )
    return np.asarray(Time(years, format=time_format, scale="tt").mjd, dtype=float)
