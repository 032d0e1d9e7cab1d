"""The measurements of one observable in one OIFITS table."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from virgil.data.audit import screen_points
from virgil.data.contents import AUTOMATIC_DEGREE, Columns, Setup, Station, get_coordinate_keys
from virgil.data.instruments import Spectrograph


@dataclass(eq=False)
class Grid:
    """One observable of one table: `value`, `error` and `flag` have shape (rows, channels)."""

    observable: str
    hdu_index: int
    spectrograph: Spectrograph
    setup: Setup  # without flux units
    value: np.ndarray
    error: np.ndarray
    flag: np.ndarray
    rows: Columns  # mjd, int_time, coordinates, and sta* as indices into `stations`
    stations: list[Station]
    is_anonymous: np.ndarray  # the rows whose STA_INDEX does not distinguish their stations
    target_id: np.ndarray
    unit: str = ""
    kind: int = 0
    is_kind_declared: bool = False
    order: int = 0
    degree: int = AUTOMATIC_DEGREE
    is_corrected: bool = False  # whether a flux needs no telluric template
    is_copy: np.ndarray | None = None  # the rows that repeat another row's spectrum
    continuum: np.ndarray | None = None
    corrname: str = ""
    corrindx: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)  # for the audit, if the grid is used
    has_opposite_sign: bool = False  # of visphi, against the file's closure phases

    def screen_rows(self, rows: Any = slice(None)) -> tuple[np.ndarray, dict[str, int]]:
        """Return the mask of usable points in `rows`, and the rejected counts by reason."""
        wavel = self.spectrograph.wavel
        keys = ("mjd", *get_coordinate_keys(self.observable))
        has_position = np.isfinite(sum(self.rows[key] for key in keys))
        has_coordinates = has_position[rows, None] & (np.isfinite(wavel) & (wavel > 0))
        is_usable, reasons = screen_points(
            self.value[rows], self.error[rows], self.flag[rows], has_coordinates
        )
        if self.is_copy is not None:
            reasons["copies of another telescope's spectrum"] = int(
                is_usable[self.is_copy[rows]].sum()
            )
            is_usable[self.is_copy[rows]] = False
        return is_usable, reasons

    @cached_property
    def screening_result(self) -> tuple[np.ndarray, dict[str, int]]:
        """`screen_rows` of the whole table."""
        return self.screen_rows()

    @property
    def is_usable(self) -> np.ndarray:
        """The mask of usable points."""
        return self.screening_result[0]
