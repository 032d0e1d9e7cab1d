"""`OIData`: the measurements of one target."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from virgil import core
from virgil.errors import VirgilError
from virgil.runtime.wire import Handle

from . import (
    arrays,
    binning,
    continua,
    duplicates,
    flux_units,
    julia_tables,
    options,
    schema,
    selection,
    tellurics,
    velocities,
)
from .audit import Audit
from .contents import Columns, Contents, NameList, Setup, Target, get_station_keys
from .line_spread import set_line_spread
from .table import Table

Bandwidth = bool | Literal["integrate"]
Closure = Literal["correlated", "independent"]
VelocityFrame = Literal["barycentric", "topocentric"]


class OIData:
    """Interferometric data of one target.

    A data set is immutable: every method returns a new one. Any argument with a unit may be an
    astropy Quantity, or a Time for an MJD. `print(data)` shows the retained and dropped points, and
    `data["v2"]` is a `Table`.

    Parameters
    ----------
    paths : str, path-like, HDUList or list
        An OIFITS 1 or 2 file (compressed or not), a glob, a directory, an astropy HDUList, or a
        list of those.
    target : str or list of str, optional
        The target to read if there are several, or a list of names to read as one target.
    insname : str or list of str, optional
        The instrument setups to read: names, prefixes or globs. By default, all except GRAVITY's
        fringe tracker.
    observables : str or list of str, optional
        Any of "v2", "cp", "t3amp", "visamp", "visphi" and "flux", or "all". By default "v2" and
        "cp"; from a file with neither, the others are read.
    bandwidth : bool or "integrate", default True
        True averages the scene over each channel, with as few quadrature nodes as it needs, and
        False treats channels as monochromatic. "integrate" is also accepted.
    resolving_power : float, optional
        λ/Δλ, which overrides the channel widths (EFF_BAND).
    closure : {"correlated", "independent"}, default "correlated"
        Whether the likelihood accounts for triangles that share baselines.
    continuum : tuple or list of tuple, optional
        The (min, max) wavelength windows in metres to which differential quantities are referred.
        By default VISREFMAP, or the whole spectrum.
    flux_unit : str or astropy.units.Unit, optional
        The unit of fluxes and correlated fluxes, such as "Jy", which overrides the files' unit.
    negate : str or list of str, optional
        "cp", "visphi" or both: the phases that the files store with the wrong sign.
    uncalibrated : bool, default False
        Whether to read pipeline products that are not yet calibrated.
    drop_duplicates : bool, default True
        Whether an exposure that occurs more than once in the files counts once.
    line_spread : float, optional
        The FWHM in metres of a Gaussian line-spread function, or 0 for each channel's top hat. By
        default it is the resolution element, where that spans several channels.
    differential : str or list of str, optional
        The absolute observables to make differential; see `to_differential`.
    continuum_degree : int or dict, optional
        The degree of each spectrum's marginalised polynomial; see `with_continuum_degree`.
    tellurics : bool, default True
        Whether fluxes are divided by the transmission in a file's TELLURICS table. False states
        that they need no correction.
    telluric_wavelengths : bool, default False
        Whether the wavelengths are those that the TELLURICS table fitted to the lines (CORR_WAVE).
    velocity_frame : {"barycentric", "topocentric"}, default "barycentric"
        The frame of a scene's line wavelengths and velocities.

    Raises
    ------
    VirgilError
        If a file cannot be read, no point is usable, the target is ambiguous, or an option is
        invalid.

    Examples
    --------
    >>> path = vg.simulate(vg.UniformDisk(1.0), vg.vlti()).write("night.fits")
    >>> data = vg.OIData(path)
    >>> data.counts
    {'v2': 252, 'cp': 168}
    >>> data.select(observables="v2").bin_channels(2).counts
    {'v2': 126}
    """

    _contents: Contents

    def __init__(
        self,
        paths: Any,
        *,
        target: NameList = None,
        insname: NameList = None,
        observables: NameList = None,
        bandwidth: Bandwidth = True,
        resolving_power: float | None = None,
        closure: Closure = "correlated",
        continuum: Any = None,
        flux_unit: Any = None,
        negate: NameList = None,
        uncalibrated: bool = False,
        drop_duplicates: bool = True,
        line_spread: Any = None,
        differential: NameList = None,
        continuum_degree: Any = None,
        tellurics: bool = True,
        telluric_wavelengths: bool = False,
        velocity_frame: VelocityFrame = "barycentric",
    ) -> None:
        from virgil.io.oifits import reader

        files = reader.parse_files(
            paths, observables, flux_unit, negate, tellurics, telluric_wavelengths
        )
        contents = reader.combine_files(files, target, insname, uncalibrated, drop_duplicates)
        self._contents = options.apply_options(
            contents,
            bandwidth,
            resolving_power,
            closure,
            continuum,
            line_spread,
            differential,
            continuum_degree,
            velocity_frame,
        )

    @staticmethod
    def list_targets(
        paths: Any,
        *,
        insname: NameList = None,
        observables: NameList = None,
        uncalibrated: bool = False,
    ) -> list[str]:
        """List the targets that have a usable point.

        Parameters
        ----------
        paths : str, path-like, HDUList or list
            As for `OIData`.
        insname : str or list of str, optional
            As for `OIData`.
        observables : str or list of str, optional
            As for `OIData`.
        uncalibrated : bool, default False
            As for `OIData`.

        Returns
        -------
        list of str
            The most frequent spelling of the name of each target.

        Raises
        ------
        VirgilError
            If a file cannot be read or an option is invalid.
        """
        from virgil.io.oifits import reader

        files = reader.parse_files(paths, observables)
        return [names[0] for names in reader.list_stars(files, insname, uncalibrated)]

    @classmethod
    def split_targets(
        cls,
        paths: Any,
        *,
        insname: NameList = None,
        observables: NameList = None,
        flux_unit: Any = None,
        negate: NameList = None,
        uncalibrated: bool = False,
        drop_duplicates: bool = True,
        tellurics: bool = True,
        telluric_wavelengths: bool = False,
        **settings: Any,
    ) -> dict[str, OIData]:
        """Read a data set for each target.

        Parameters
        ----------
        paths : str, path-like, HDUList or list
            As for `OIData`.
        insname : str or list of str, optional
            As for `OIData`.
        observables : str or list of str, optional
            As for `OIData`.
        flux_unit : str or astropy.units.Unit, optional
            As for `OIData`.
        negate : str or list of str, optional
            As for `OIData`.
        uncalibrated : bool, default False
            As for `OIData`.
        drop_duplicates : bool, default True
            As for `OIData`.
        tellurics : bool, default True
            As for `OIData`.
        telluric_wavelengths : bool, default False
            As for `OIData`.
        **settings
            `bandwidth`, `resolving_power`, `closure` and the other options of `OIData`.

        Returns
        -------
        dict of str to OIData
            The data sets by target name.

        Raises
        ------
        VirgilError
            If a file cannot be read or an option is invalid.
        """
        from virgil.io.oifits import reader

        files = reader.parse_files(
            paths, observables, flux_unit, negate, tellurics, telluric_wavelengths
        )
        data_sets = {}
        for names in reader.list_stars(files, insname, uncalibrated):
            contents = reader.combine_files(files, names, insname, uncalibrated, drop_duplicates)
            data_sets[names[0]] = cls.from_contents(options.apply_options(contents, **settings))
        return data_sets

    @classmethod
    def from_contents(cls, contents: Contents) -> OIData:
        """Wrap the internal state on which the functions of `virgil.data` operate.

        Parameters
        ----------
        contents : Contents
            The state, which is not copied.

        Returns
        -------
        OIData
            A new data set.
        """
        data = cls.__new__(cls)
        data._contents = contents
        return data

    @classmethod
    def from_arrays(
        cls,
        *,
        target: str = "unknown",
        insname: str = "unknown",
        bandwidth: Bandwidth = True,
        resolving_power: float | None = None,
        closure: Closure = "correlated",
        flux_unit: Any = None,
        drop_duplicates: bool = True,
        line_spread: Any = None,
        **observables: Mapping[str, Any],
    ) -> OIData:
        """Build a data set from a dict of arrays for each observable.

        `value` has shape (points,) or (rows, channels), and the other arrays broadcast against it;
        in the second form, 1-D coordinates and times are per row. Any array may be a Quantity.

        Parameters
        ----------
        target : str, default "unknown"
            The name of the target.
        insname : str, default "unknown"
            The name of the instrument setup.
        bandwidth : bool or "integrate", default True
            As for `OIData`.
        resolving_power : float, optional
            As for `OIData`.
        closure : {"correlated", "independent"}, default "correlated"
            As for `OIData`.
        flux_unit : str or astropy.units.Unit, optional
            The unit of fluxes and correlated fluxes; by default that of their `value`. With
            neither, they are proportional to the flux per unit wavelength.
        drop_duplicates : bool, default True
            Whether a point and its Hermitian copy at (-u, -v) count once.
        line_spread : float, optional
            The FWHM in metres of a Gaussian line-spread function. By default channels are top hats.
        **observables : dict
            Each requires `value`, `error` (degrees for phases), `wavel` (m), and `u` and `v` (m),
            or `u1`, `v1`, `u2` and `v2` for triangles. Optional keys are `band` (m; default 0, no
            smearing), `mjd` (0), `int_time` (s), `flag`, `stations` (names or numbers, 2 or 3 per
            row; closure phases are independent without them) and, for visamp and visphi, `kind`
            ("absolute") and `order` (the degree of a differential spectrum's free polynomial; by
            default it follows the span).

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If a key is missing or unknown, the shapes do not broadcast, or no point is usable.

        Examples
        --------
        >>> v2 = dict(u=[30, 80], v=[5, -9], wavel=1.65e-6, value=[0.8, 0.4], error=0.01)
        >>> vg.OIData.from_arrays(v2=v2)
        <OIData of unknown: 2 v2>
        """
        setup = Setup(str(insname), "", *arrays.infer_flux_units(observables, flux_unit))
        contents = arrays.build_contents(observables, Target(str(target)), setup)
        if drop_duplicates:
            contents = duplicates.drop_hermitian_copies(contents)
        contents = flux_units.reconcile_flux_units(contents)
        return cls.from_contents(
            options.apply_options(contents, bandwidth, resolving_power, closure, None, line_spread)
        )

    @classmethod
    def from_uv_table(
        cls, path: str | os.PathLike, *, wavel: float | None = None, units: str | None = None
    ) -> OIData:
        """Read complex radio visibilities from a table in the format of frank or galario.

        Those codes use the opposite sign of phase, so the visibilities are conjugated.

        Parameters
        ----------
        path : str or path-like
            A text table (optionally .gz, .bz2 or .xz) or an .npz file. Column names and units are
            read from its header; without names, the columns are u, v, Re, Im and weight (1/σ²).
        wavel : float, optional
            The wavelength in metres. By default it is read from the table.
        units : {"m", "lambda", "klambda", "Mlambda"}, optional
            The unit of u and v. By default it is read from the header.

        Returns
        -------
        OIData
            The observables "vis_re" and "vis_im", in Jy.

        Raises
        ------
        VirgilError
            If the table cannot be parsed, or its units or wavelength are ambiguous.
        """
        from virgil.io.uv_tables.reader import read_uv_table

        return cls.from_contents(read_uv_table(Path(path).expanduser(), wavel, units))

    @classmethod
    def from_plain(cls, arrays: Mapping[str, Any], metadata: Mapping[str, Any]) -> OIData:
        """Restore a data set from the result of `to_plain`.

        Parameters
        ----------
        arrays : mapping of str to array_like
            The columns.
        metadata : mapping
            The metadata, in any released format.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If the format is unknown or an entry is missing.
        """
        return cls.from_contents(schema.decode_contents(arrays, metadata))

    def to_plain(self) -> tuple[Columns, dict[str, Any]]:
        """Convert the data set to its stored format, without loss.

        Returns
        -------
        arrays : dict of str to ndarray
            1-D arrays with keys such as "v2.value".
        metadata : dict
            Versioned, JSON-serialisable metadata.
        """
        return schema.encode_contents(self._contents)

    def __reduce__(self) -> tuple:
        return type(self).from_plain, self.to_plain()

    def write(self, path: str | os.PathLike, *, overwrite: bool = False) -> Path:
        """Write the points in use as OIFITS 2.

        Parameters
        ----------
        path : str or path-like
            The output file, which is gzipped if its name ends in .gz.
        overwrite : bool, default False
            Whether to replace an existing file.

        Returns
        -------
        pathlib.Path
            The path of the file.

        Raises
        ------
        VirgilError
            If the file exists and `overwrite` is False, or it cannot be written.
        """
        from virgil.io.oifits.writer import write_oifits

        return write_oifits(self._contents, path, overwrite)

    @property
    def counts(self) -> dict[str, int]:
        """The number of points in use, by observable."""
        return self._contents.counts

    @property
    def observables(self) -> tuple[str, ...]:
        """The observables in use."""
        return tuple(self._contents.points)

    @property
    def audit(self) -> Audit:
        """The dropped points (`.dropped[observable][reason]`) and the assumptions (`.notes`)."""
        return self._contents.audit

    @property
    def target(self) -> str:
        """The target's name."""
        return self._contents.target.name

    @property
    def files(self) -> tuple[str, ...]:
        """The files read."""
        return self._contents.files

    @property
    def closure(self) -> str:
        """The closure-phase model: "correlated" or "independent"."""
        return self._contents.closure

    @property
    def bandwidth(self) -> bool | str:
        """The smearing option: True, False or "integrate"."""
        smearing = self._contents.smearing
        return smearing if smearing == "integrate" else smearing == "offset"

    @property
    def velocity_frame(self) -> str:
        """The frame of lines: "barycentric", or "topocentric" on request or without a position."""
        return velocities.get_velocity_frame(self._contents)

    @property
    def barycentric_velocities(self) -> np.ndarray:
        """What to add to a topocentric velocity at each of `epochs`, in km/s."""
        return velocities.compute_epoch_velocities(self._contents)

    @property
    def wavelengths(self) -> np.ndarray:
        """The distinct wavelengths in metres, ascending."""
        return self._get_unique("wavel")

    @property
    def epochs(self) -> np.ndarray:
        """The distinct MJDs, ascending."""
        return self._get_unique("mjd")

    @property
    def n_frames(self) -> int:
        """The number of frames: sets of simultaneous points of one instrument setup."""
        return len(self._get_unique("frame"))

    @property
    def insnames(self) -> tuple[str, ...]:
        """The names of the instrument setups in use."""
        setups = self._contents.setups
        return tuple(dict.fromkeys(setups[index].insname for index in self._get_unique("setup")))

    @property
    def stations(self) -> tuple[str, ...]:
        """The names of the stations in use."""
        indices = self._get_unique(*get_station_keys("cp"))
        return tuple(
            sorted({self._contents.stations[index].name for index in indices[indices >= 0]})
        )

    def _get_unique(self, *keys: str) -> np.ndarray:
        tables = self._contents.points.values()
        return np.unique(np.concatenate([c[key] for c in tables for key in keys if key in c]))

    def __getitem__(self, observable: str) -> Table:
        if observable not in self:
            raise VirgilError(f"These data have no {observable!r}, only {', '.join(self.counts)}.")
        return Table(observable, self._contents)

    def __contains__(self, observable: object) -> bool:
        return observable in self._contents.points

    def __iter__(self) -> Iterator[str]:
        return iter(self.observables)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        return f"<OIData of {self.target}: {counts}>"

    def __str__(self) -> str:
        def format_names(names: tuple[str, ...], limit: int) -> str:
            suffix = f" and {len(names) - limit} more" if len(names) > limit else ""
            return ", ".join(names[:limit]) + suffix

        lines = [
            f"OIData of {self.target}"
            + (f", from {format_names(self.files, 1)}" if self.files else ""),
            f"instruments: {format_names(self.insnames, 3)}",
            f"stations: {format_names(self.stations, 20)}",
            f"frames: {self.n_frames:,}; {selection.format_ranges(self._contents)}",
            f"bandwidth={self.bandwidth!r}, closure={self.closure!r}",
        ]
        if pair_count := sum(len(entry.value) for entry in self._contents.correlations):
            lines.append(f"OI_CORR: {pair_count:,} correlated pairs of points")
        lines += continua.describe_spectra(self._contents)
        notes = [f"Note: {note}" for note in self.audit.notes]
        return "\n".join([*lines, self.audit.format_table(self.counts), *notes])

    def select(
        self,
        *,
        wavel: Any = None,
        mjd: Any = None,
        baseline: Any = None,
        telescopes: NameList = None,
        exclude_telescopes: NameList = None,
        insname: NameList = None,
        observables: NameList = None,
        max_error: Any = None,
        max_relative_error: Any = None,
        mask: Mapping[str, np.ndarray] | None = None,
    ) -> OIData:
        """Select the points that meet every criterion.

        A window is (min, max), with both ends included and None for no limit.

        Parameters
        ----------
        wavel : tuple or list of tuple, optional
            Wavelength windows in metres.
        mjd : tuple or list of tuple, optional
            Time windows in MJD.
        baseline : tuple or list of tuple, optional
            Baseline length windows in metres, which apply to every leg of a triangle.
        telescopes : str or list of str, optional
            Select points that use only these telescopes or stations.
        exclude_telescopes : str or list of str, optional
            Drop points that use any of these telescopes or stations.
        insname : str or list of str, optional
            Names, prefixes or globs of instrument setups.
        observables : str or list of str, optional
            The observables to select.
        max_error : float or dict, optional
            The maximum error (degrees for phases), or a dict of them by observable.
        max_relative_error : float or dict, optional
            The maximum of error / |value|, or a dict by observable. A scalar does not apply to
            phases.
        mask : dict of str to ndarray, optional
            A boolean per point, by observable; True selects the point.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If a criterion is invalid or the selection is empty.

        Examples
        --------
        >>> vg.vlti().select(wavel=(1.6e-6, None), observables="cp").counts
        {'cp': 112}
        """
        criteria = {key: value for key, value in locals().items() if key != "self"}
        return self.from_contents(selection.select_points(self._contents, criteria))

    def take_frames(self, indices: Any) -> OIData:
        """Select frames by index. A repeated frame counts as independent data.

        Parameters
        ----------
        indices : int or array_like of int
            Frame indices, from 0 to `n_frames` - 1.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If `indices` is empty, not integer or out of range.
        """
        frames, indices = self._get_unique("frame"), np.atleast_1d(indices)
        is_valid = indices.ndim == 1 and len(indices) and indices.dtype.kind in "iu"
        if not is_valid or indices.min() < -len(frames) or indices.max() >= len(frames):
            raise VirgilError(
                f"indices must be one or more integers from 0 to {len(frames) - 1}, got {indices}."
            )
        return self.from_contents(selection.take_frames(self._contents, frames[indices]))

    def bin_channels(self, size: int) -> OIData:
        """Average adjacent channels, at their inverse-variance mean wavelength.

        Parameters
        ----------
        size : int
            The number of channels per bin.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If `size` is not a positive integer.
        """
        return self.from_contents(binning.bin_channels(self._contents, size))

    def with_values(
        self, values: Mapping[str, Any] | None = None, /, **by_observable: Any
    ) -> OIData:
        """Replace the values of some observables.

        Parameters
        ----------
        values : dict, optional
            A scalar, or an array in the order of `data[name]`, by observable; degrees for phases.
        **by_observable
            The same, as keywords.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If an observable is absent, a shape is wrong or a value is not finite.
        """
        values = {**(values or {}), **by_observable}
        return self.from_contents(options.replace_column(self._contents, "value", values))

    def with_errors(
        self,
        errors: Mapping[str, Any] | None = None,
        /,
        *,
        scale: Any = None,
        floor: Any = None,
        relative_floor: Any = None,
        **by_observable: Any,
    ) -> OIData:
        """Replace the errors, then scale them, then apply floors.

        Parameters
        ----------
        errors : dict, optional
            A scalar, or an array in the order of `data[name]`, by observable; degrees for phases.
        scale : float or dict, optional
            The factor by which errors are multiplied, or a dict by observable.
        floor : float or dict, optional
            The minimum error (degrees for phases), or a dict by observable.
        relative_floor : float or dict, optional
            The minimum of error / |value|, or a dict by observable. A scalar does not apply to
            phases.
        **by_observable
            The same as `errors`, as keywords.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If an observable is absent, a shape is wrong or an error is not finite and positive.

        Examples
        --------
        >>> data = vg.vlti().with_errors(v2=0.02, scale=2, floor={"cp": 1.5})
        >>> print(data["v2"].error[0], data["cp"].error[0])
        0.04 1.5
        """
        contents = options.replace_column(
            self._contents, "error", {**(errors or {}), **by_observable}
        )
        return self.from_contents(options.adjust_errors(contents, scale, floor, relative_floor))

    def with_closure(self, closure: Closure) -> OIData:
        """Change the closure-phase model.

        Parameters
        ----------
        closure : {"correlated", "independent"}
            Whether the likelihood accounts for triangles that share baselines.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If `closure` is invalid.
        """
        return self.from_contents(options.set_closure(self._contents, closure))

    def with_bandwidth(
        self, bandwidth: Bandwidth = True, *, resolving_power: float | None = None
    ) -> OIData:
        """Change the smearing option or the channel widths.

        Parameters
        ----------
        bandwidth : bool or "integrate", default True
            True averages the scene over each channel, with as few quadrature nodes as it needs, and
            False treats channels as monochromatic. "integrate" is also accepted.
        resolving_power : float, optional
            λ/Δλ, which overrides the channel widths (EFF_BAND).

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If an argument is invalid, or smearing is requested and a channel has no valid width.
        """
        contents = options.set_bandwidth(self._contents, bandwidth, resolving_power)
        return self.from_contents(contents)

    def with_line_spread(self, fwhm: Any = None, *, resolving_power: float | None = None) -> OIData:
        """Change the line-spread function.

        Parameters
        ----------
        fwhm : float, optional
            The FWHM in metres of a Gaussian, or 0 for each channel's top hat.
        resolving_power : float, optional
            λ/FWHM of a Gaussian, in place of `fwhm`.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If both arguments or neither are given, or the FWHM is not below 0.2 of the wavelength.
        """
        return self.from_contents(set_line_spread(self._contents, fwhm, resolving_power))

    def with_continuum(self, continuum: Any) -> OIData:
        """Change the continuum of differential quantities.

        Parameters
        ----------
        continuum : tuple, list of tuple or None
            The (min, max) wavelength windows in metres, or None for the whole spectrum.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If the data have no differential quantity, or the windows contain no channel.
        """
        return self.from_contents(options.set_continuum(self._contents, continuum))

    def with_continuum_degree(self, degree: int | Mapping[str, int | None] | None) -> OIData:
        """Change the degree of the polynomial that is marginalised in each differential spectrum.

        Parameters
        ----------
        degree : int, dict or None
            A degree from 0 to 20 for fluxes and all differential quantities, or a dict by
            observable. None is the default, which follows the span of the spectra.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If a degree is invalid, or an observable is not differential.
        """
        return self.from_contents(continua.set_continuum_degree(self._contents, degree))

    def to_differential(self, observables: NameList = None) -> OIData:
        """Give each absolute spectrum a marginalised polynomial, to remove calibration errors.

        The values do not change. The polynomial multiplies an amplitude, and is added to a phase.

        Parameters
        ----------
        observables : str or list of str, optional
            Any of "v2", "cp", "t3amp", "visamp" and "visphi". By default, all those in the data.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If an observable is absent, cannot be differential, or has too few channels.

        Examples
        --------
        >>> print(vg.vlti().to_differential("cp")["cp"].degree[0])
        0
        """
        return self.from_contents(continua.make_differential(self._contents, observables))

    def with_tellurics(self, wavel: Any, transmission: Any) -> OIData:
        """Attach a telluric template T, so that the model of each flux is multiplied by T^s.

        The exponent s is fitted with the scene, as `noise.telluric_exponent`.

        Parameters
        ----------
        wavel : array_like
            The template's vacuum wavelengths in metres, which must cover the fluxes. If they are
            finer than the channels, the template is averaged over the line spread.
        transmission : array_like
            The transmission of the atmosphere at each wavelength, from 0 to 1.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If the data have no flux, or the template is invalid or does not cover them.
        """
        return self.from_contents(tellurics.attach_template(self._contents, wavel, transmission))

    def with_velocity_frame(self, frame: VelocityFrame) -> OIData:
        """Change the frame of a scene's line wavelengths and velocities.

        Parameters
        ----------
        frame : {"barycentric", "topocentric"}
            "topocentric" applies no correction, which also suits wavelengths that already have one.

        Returns
        -------
        OIData
            A new data set.

        Raises
        ------
        VirgilError
            If `frame` is invalid.
        """
        return self.from_contents(velocities.set_velocity_frame(self._contents, frame))

    def tables(self) -> dict[str, Any]:
        """Build the columns from which Julia constructs the likelihood.

        Returns
        -------
        dict
            The keys are "closure", "smearing", "observables" and "correlations".
        """
        return julia_tables.build_tables(self._contents)

    @cached_property
    def handle(self) -> Handle:
        """The handle of the data in Julia, to which they are sent on first use."""
        return core.build_data(self.tables())
