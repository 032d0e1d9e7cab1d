"""Read OIFITS files into a data set, selecting the target, instruments and observables."""

import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from virgil.data.contents import (
    KIND_DIFFERENTIAL,
    OBSERVABLES,
    OIFITS_COLUMNS,
    PHASE_OBSERVABLES,
    Contents,
    NameList,
    Target,
    check_observables,
    to_name_list,
)
from virgil.data.correlations import CorrelationPairs
from virgil.data.duplicates import RECALIBRATION_REASON
from virgil.data.flux_units import check_flux_unit, reconcile_flux_units
from virgil.data.instruments import Spectrograph, find_excluded_spectrographs, get_raw_product
from virgil.errors import VirgilError, VirgilWarning

from ..fits_file import find_sources, open_fits
from ..fits_table import get_keyword
from .builder import ContentsBuilder
from .fluxes import TELLURICS_TABLE
from .grid import Grid
from .parser import OifitsFile
from .targets import PointCounts, find_usable_stars, get_spellings, select_star

# The first set in which a file has a usable point is read.
DEFAULT_SETS = (OBSERVABLES[:2], OBSERVABLES[2:6], OBSERVABLES[6:])
ALL_SETS = (OBSERVABLES[:6], OBSERVABLES[6:])
UNCALIBRATED_REASON = "uncalibrated (uncalibrated=True reads them)"
OPPOSITE_SIGN_MESSAGE = (
    "VISPHI summed around each triangle has the opposite sign to T3PHI, so one of them rotates the "
    'scene by 180°. Pass negate="visphi" or negate="cp" to choose.'
)


@dataclass
class ParsedFile:
    """The requested observables of one file, and their metadata."""

    name: str
    grids: list[Grid]
    targets: dict[int, Target]
    correlations: dict[str, CorrelationPairs]
    notes: list[str]
    has_explicit_observables: bool  # if so, none may be dropped silently
    table_names: set[str]
    raw_product_card: str  # the header card that marks the file as uncalibrated, or ""


def parse_files(
    sources: Any,
    observables: NameList,
    flux_unit: Any = None,
    negate: NameList = None,
    tellurics: bool = True,
    telluric_wavelengths: bool = False,
) -> list[ParsedFile]:
    """Parse every file; `observables` is a list of names, "all", or None for the default."""
    observable_sets: tuple[tuple[str, ...], ...]
    match observables:
        case None:
            observable_sets = DEFAULT_SETS
        case str("all"):
            observable_sets = ALL_SETS
        case _:
            observable_sets = (check_observables(observables),)
    negated_phases = [] if negate is None else to_name_list(negate)
    if not set(negated_phases) <= set(PHASE_OBSERVABLES):
        raise VirgilError(f'negate must be "cp", "visphi" or a list of both, got {negate!r}.')
    if not isinstance(tellurics, bool | np.bool_):
        raise VirgilError(
            f"tellurics must be True or False, got {type(tellurics).__name__}. To fit a template, "
            "call with_tellurics(wavel, transmission)."
        )
    unit = "" if flux_unit is None else check_flux_unit(flux_unit)
    files = []
    for file_index, source in enumerate(find_sources(sources)):
        with open_fits(source) as (name, hdus, content):
            file = OifitsFile(
                hdus, content, file_index, unit, negated_phases, tellurics, telluric_wavelengths
            )
            grids = []
            if not any(table in file.hdus_by_name for table, _, _ in OIFITS_COLUMNS.values()):
                raise VirgilError("no OI_VIS2, OI_T3, OI_VIS or OI_FLUX rows: not OIFITS data.")
            for names in observable_sets:
                grids += file.read_grids(names)
                if any(grid.is_usable.any() for grid in grids):
                    break
            file.reconcile_grids(grids)
            ids = sorted({key for grid in grids for key in grid.target_id.tolist()})
            corrnames = {grid.corrname: 0 for grid in grids if grid.corrindx is not None}
            files.append(
                ParsedFile(
                    name,
                    grids,
                    file.read_targets(ids),
                    {corrname: file.read_correlations(corrname) for corrname in corrnames},
                    file.notes,
                    len(observable_sets) == 1,
                    set(file.hdus_by_name),
                    get_raw_product(partial(get_keyword, hdus[0])),
                )
            )
    if telluric_wavelengths and not any(TELLURICS_TABLE in file.table_names for file in files):
        raise VirgilError("telluric_wavelengths=True requires a TELLURICS table; no file has one.")
    return files


def list_stars(files: list[ParsedFile], insname: NameList, uncalibrated: bool) -> list[list[str]]:
    """Return the spellings of each star that has a usable point, the most frequent first."""
    return [
        get_spellings(star)
        for star in find_usable_stars(_count_usable_points(files, insname, uncalibrated))
    ]


def combine_files(
    files: list[ParsedFile],
    target: NameList,
    insname: NameList,
    uncalibrated: bool = False,
    drop_duplicates: bool = True,
) -> Contents:
    """Build a data set from the usable points of one star."""
    star = select_star(_count_usable_points(files, insname, uncalibrated, target), target)
    exclusions, entries = _find_exclusions(files, insname), set(star)
    builder = ContentsBuilder(
        {(n, key): p for n, file in enumerate(files) for key, p in file.correlations.items()},
        any(grid.spectrograph.integration.any() for file in files for grid in file.grids),
        {g.observable for file in files for g in file.grids if g.kind == KIND_DIFFERENTIAL},
    )
    notes, messages = [], []
    for file_index, file in enumerate(files):
        ids = [
            key for key, file_target in file.targets.items() if (file_index, file_target) in entries
        ]
        is_excluded = bool(file.raw_product_card) and not uncalibrated
        # Calibrated products take priority over their duplicates.
        source = file_index + len(files) * bool(file.raw_product_card)
        if not is_excluded:
            notes += file.notes
        if file.raw_product_card and uncalibrated and ids:
            notes.append(f"Uncalibrated products ({file.raw_product_card}) were read.")
        for grid in file.grids:
            is_target_row = np.isin(grid.target_id, ids) | is_excluded
            exclusion_reason = (
                UNCALIBRATED_REASON if is_excluded else exclusions.get(grid.spectrograph)
            )
            if is_target_row.any() and not exclusion_reason:
                notes += grid.notes
                if grid.has_opposite_sign:
                    messages.append(f"{file.name}: {OPPOSITE_SIGN_MESSAGE}")
                    notes.append(OPPOSITE_SIGN_MESSAGE)
                    if any(other.observable == "cp" for other in file.grids):
                        if file.has_explicit_observables:
                            raise VirgilError(messages[-1])
                        exclusion_reason = "with the opposite sign to cp (see negate=)"
            builder.add_grid(grid, is_target_row, exclusion_reason, source)

    if not builder.parts:
        description = files[0].name if len(files) == 1 else f"these {len(files)} files"
        raise VirgilError(f"No point in {description} is usable:\n{builder.audit.format_table({})}")

    contents, names = builder.build_contents(drop_duplicates), get_spellings(star)
    if len(names) > 1:
        notes.append(f"Read as one target: {', '.join(names)}.")
    read_names = {grid.observable for file in files for grid in file.grids}
    if unread_names := [
        name for name in _list_available_observables(files) if name not in read_names
    ]:
        notes.append(f"Columns not read (see observables=): {', '.join(unread_names)}.")
    if any("OI_INSPOL" in file.table_names for file in files):
        notes.append("OI_INSPOL is not used: models are unpolarised.")
    if any(RECALIBRATION_REASON in reasons for reasons in contents.audit.dropped.values()):
        messages.append(
            "The files contain one exposure in more than one calibration, and the earliest in the "
            "list is used. If they are independent data, pass drop_duplicates=False."
        )
        notes.append(messages[-1])
    for message in dict.fromkeys(messages):
        warnings.warn(message, VirgilWarning, stacklevel=3)
    contents = replace(
        contents.with_notes(*builder.notes, *notes),
        target=next(file_target for _, file_target in star if file_target.name == names[0]),
        files=tuple(file.name for file in files),
    )
    return reconcile_flux_units(contents)


def _count_usable_points(
    files: list[ParsedFile], insname: NameList, uncalibrated: bool, target: NameList = None
) -> PointCounts:
    """Count the usable points of each file's targets, in the requested instruments and files."""
    if not any(file.grids for file in files):
        notes = dict.fromkeys(note for file in files for note in file.notes)
        message = (
            "The files contain none of the requested observables; they have "
            f"{', '.join(_list_available_observables(files))}."
        )
        raise VirgilError(" ".join([message, *notes]))
    exclusions = _find_exclusions(files, insname)
    counts: PointCounts = defaultdict(Counter)
    for file_index, file in enumerate(files):
        for grid in file.grids:
            row_counts = grid.is_usable.sum(axis=1) * (grid.spectrograph not in exclusions)
            for key in sorted(set(grid.target_id.tolist())):
                point_count = int(row_counts[grid.target_id == key].sum())
                counts[file_index, file.targets[key]][grid.observable] += point_count
    if uncalibrated or not any(file.raw_product_card for file in files):
        return counts
    requested_entries = counts if target is None else select_star(counts, target)
    requested_files = [files[file_index] for file_index, _ in requested_entries]
    if all(file.raw_product_card for file in requested_files):
        file = requested_files[0]
        raise VirgilError(
            f"{file.name} is an uncalibrated pipeline product ({file.raw_product_card}), and no "
            "calibrated file has this target. Calibrate it, or pass uncalibrated=True."
        )
    return {entry: count for entry, count in counts.items() if not files[entry[0]].raw_product_card}


def _list_available_observables(files: list[ParsedFile]) -> list[str]:
    """Return the optical observables whose table is in any of `files`."""
    tables = {name for file in files for name in file.table_names}
    return [name for name in ALL_SETS[0] if OIFITS_COLUMNS[name][0] in tables]


def _find_exclusions(files: list[ParsedFile], insname: NameList) -> dict[Spectrograph, str]:
    spectrographs = dict.fromkeys(grid.spectrograph for file in files for grid in file.grids)
    return find_excluded_spectrographs(list(spectrographs), insname)
