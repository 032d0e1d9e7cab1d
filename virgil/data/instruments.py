"""Instrument-specific conventions of OIFITS files."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np

from virgil.errors import VirgilError

from .contents import (
    ALLOWED_KINDS,
    KIND_ABSOLUTE,
    KIND_CORRELATED_FLUX,
    KIND_DIFFERENTIAL,
    TYPE_KEYWORDS,
    Setup,
    to_name_list,
)
from .grouping import label_groups, rank_in_groups

# The resolving power of each disperser, and λ / pixel pitch. EFF_BAND is the pixel pitch.
MATISSE_LM_MODES = {
    "LOW": (34, 150),
    "MED": (506, 2500),
    "HIGH": (959, 4850),
    "HIGH+": (3300, 16500),
}
MATISSE_N_MODES = {"LOW": (30, 245), "HIGH": (218, 1650)}
MIDI_MODES = {"PRISM": (30, 218), "GRISM": (230, 500)}
AMBER_MODES = {"LOW": (35, 64), "MEDIUM": (1500, 3070), "HIGH": (12000, 23000)}
# Only early GRAVITY pipelines write the pixel pitch.
GRAVITY_MODES = {"LOW": (22, 55), "MEDIUM": (500, 1000), "HIGH": (4000, 8270)}

# The values of ESO PRO CATG (GRAVITY, MATISSE, PIONIER) and of FILETYPE (MIRC-X, MYSTIC) in files
# that are not yet divided by the transfer function, or that are the transfer function.
RAW_CATEGORY_PATTERN = re.compile(
    r"(SINGLE|DUAL)_(SCI|CAL)_(VIS|TF|P2VMRED)|VIS_(SINGLE|DUAL)_(SCI|CAL)_RAW"
    r"|(TARGET|CALIB)_RAW_INT|RAW_(VIS2|CPHASE|DPHASE)|(\w+_)?OIDATA_(RAW|TF)"
)
RAW_FILETYPE_PATTERN = re.compile(r"OIFITS(_SCI|_CAL)?(_TF)?")

# Instruments whose OI_VIS is differential even where AMPTYP and PHITYP are absent.
DIFFERENTIAL_BY_DEFAULT = {
    "visamp": "AMBER|VEGA",
    "visphi": "AMBER|VEGA|MIDI|MIRC|MYSTIC|GRAVITY|MATISSE|SPICA",
}
K_BAND = (1.85e-6, 2.55e-6)
MAX_TRACKER_CHANNELS = 6  # GRAVITY's science channel has 11 or more


@dataclass(eq=False)
class Spectrograph:
    """One OI_WAVELENGTH table; `instrument` is the file's INSTRUME and `times` its rows' MJDs."""

    insname: str
    instrument: str
    file_index: int
    wavel: np.ndarray
    band: np.ndarray
    spread: np.ndarray
    setup: Setup
    times: list[float] = field(default_factory=list)

    @cached_property
    def integration(self) -> np.ndarray:
        """Each channel's integration index. If every wavelength repeats, repeats are exposures."""
        if len(set(self.wavel.tolist())) <= len(self.wavel) // 2:
            return rank_in_groups(label_groups(self.wavel))
        return np.zeros_like(self.wavel, dtype=np.int64)

    @property
    def description(self) -> str:
        """The string that is searched for instrument names."""
        return f"{self.instrument} {self.insname}".upper()

    @property
    def is_in_k_band(self) -> bool:
        """Whether all channels lie in the K band."""
        return K_BAND[0] < np.nanmin(self.wavel) and np.nanmax(self.wavel) < K_BAND[1]


def get_true_resolving_power(
    spectrograph: Spectrograph, get_primary_keyword: Callable[[str], str]
) -> float | None:
    """Return the resolving power of an instrument whose EFF_BAND is its pixel pitch, else None."""
    name = spectrograph.description
    if "MATISSE" in name:
        is_n_band = np.nanmedian(spectrograph.wavel) > 6e-6
        modes = MATISSE_N_MODES if is_n_band else MATISSE_LM_MODES
        mode = get_primary_keyword(f"ESO INS {'DIN' if is_n_band else 'DIL'} NAME").upper()
    elif re.search(r"\bMIDI(\b|_)", name):
        modes, mode = MIDI_MODES, "GRISM" if "GRISM" in name else "PRISM" if "PRISM" in name else ""
    elif re.search("AMBER|GRAV|SPECTRO_SC", name):
        modes, mode = AMBER_MODES if "AMBER" in name else GRAVITY_MODES, ""
    else:
        return None
    if mode in modes:
        return modes[mode][0]
    # Merged files lack the ESO keywords, but the pixel pitch identifies the disperser.
    wavel, band = spectrograph.wavel, spectrograph.band
    if (is_valid := (band > 0) & (wavel > 0)).any():
        sampling = np.sort(wavel[is_valid] / band[is_valid])[is_valid.sum() // 2]
        for resolving_power, pitch in modes.values():
            if 1 / 1.4 < sampling / pitch < 1.4:
                return resolving_power
    return None


def get_raw_product(get_primary_keyword: Callable[[str], str]) -> str:
    """Return the header card that marks a file as an uncalibrated pipeline product, or ""."""
    if RAW_CATEGORY_PATTERN.fullmatch(category := get_primary_keyword("ESO PRO CATG").upper()):
        return f"ESO PRO CATG = {category}"
    if RAW_FILETYPE_PATTERN.fullmatch(file_type := get_primary_keyword("FILETYPE").upper()):
        if re.search("MIRC|MYSTIC|^$", get_primary_keyword("INSTRUME").upper()):
            return f"FILETYPE = {file_type}"
    return ""


def infer_visibility_kind(
    observable: str, declared_type: str, unit: str, values: np.ndarray, spectrograph: Spectrograph
) -> int:
    """Return the kind of VISAMP or VISPHI from AMPTYP or PHITYP, else the instrument's default."""
    if declared_type:
        for kind, name in enumerate(ALLOWED_KINDS[observable]):
            if declared_type.lower().startswith(name[:3]):
                return kind
        raise VirgilError(f"OI_VIS has the unknown {TYPE_KEYWORDS[observable]} {declared_type!r}.")
    if observable == "visamp" and ("jy" in unit.lower() or len(values) and np.median(values) > 1.5):
        return KIND_CORRELATED_FLUX
    is_differential = re.search(DIFFERENTIAL_BY_DEFAULT[observable], spectrograph.description)
    has_spectrum = np.count_nonzero(spectrograph.integration == 0) > 1
    return KIND_DIFFERENTIAL if is_differential and has_spectrum else KIND_ABSOLUTE


def match_insnames(patterns: str | Iterable[str], names: Iterable[str]) -> list[set[str]]:
    """Return the names that match each pattern: exactly, else by prefix or glob."""
    names = list(dict.fromkeys(names))
    matches = []
    for pattern in to_name_list(patterns):
        upper_pattern = pattern.strip().upper()
        matching_names = {name for name in names if name.upper() == upper_pattern} or {
            name
            for name in names
            if name.upper().startswith(upper_pattern) or fnmatchcase(name.upper(), upper_pattern)
        }
        if not matching_names:
            raise VirgilError(
                f"No INSNAME matches insname={pattern!r}. Available names: {', '.join(names)}."
            )
        matches.append(matching_names)
    return matches


def find_excluded_spectrographs(
    spectrographs: list[Spectrograph], insname: str | Iterable[str] | None
) -> dict[Spectrograph, str]:
    """Map each spectrograph that is not to be read to the reason."""
    groups = [spectrographs]
    if insname is not None:
        matches = match_insnames(insname, (s.insname for s in spectrographs))
        groups = [[s for s in spectrographs if s.insname in names] for names in matches]
    k_band_spectrographs = [s for s in spectrographs if s.is_in_k_band]
    trackers = {s for s in k_band_spectrographs if _is_fringe_tracker(s, k_band_spectrographs)}
    science_channels = set(k_band_spectrographs) - trackers

    reasons = dict.fromkeys(spectrographs, "of another instrument (insname=)")
    included_spectrographs = set()
    for group in groups:
        has_science = not science_channels.isdisjoint(group)
        available_names = {(s.file_index, s.insname) for s in group}
        for s in group:
            unpolarised_name = re.sub(r"_P[12]$", "", s.insname)
            if s in trackers and has_science:
                reasons[s] = f"from the fringe tracker (insname={s.insname!r} reads it)"
            elif (
                unpolarised_name != s.insname
                and (s.file_index, unpolarised_name) in available_names
            ):
                reasons[s] = f"in one polarisation, already combined in {unpolarised_name}"
            else:
                included_spectrographs.add(s)
    return {s: reason for s, reason in reasons.items() if s not in included_spectrographs}


def _is_fringe_tracker(
    spectrograph: Spectrograph, k_band_spectrographs: list[Spectrograph]
) -> bool:
    """Detect GRAVITY's fringe tracker by name, or as few K-band channels beside a spectrum."""
    words = re.split(r"[^A-Z]+", spectrograph.insname.upper())
    if len(spectrograph.wavel) > MAX_TRACKER_CHANNELS:
        return "FT" in words and "GRAV" in spectrograph.description
    if "FT" in words or ("GRAV" in spectrograph.description and "SC" not in words):
        return True
    return len(spectrograph.wavel) >= MAX_TRACKER_CHANNELS - 1 and any(
        other.file_index == spectrograph.file_index
        and len(other.wavel) > MAX_TRACKER_CHANNELS
        and abs(min(other.times) - min(spectrograph.times)) < 0.005
        for other in k_band_spectrographs
    )
