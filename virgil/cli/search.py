"""`virgil search`: search for a companion, and write the results."""

from pathlib import Path
from typing import Annotated, Any

import typer

from virgil import OIData
from virgil.search.companion_search import run_search
from virgil.search.limits import compute_limits
from virgil.search.search_setup import DEFAULT_NULL_COUNT, SearchSetup
from virgil.storage.netcdf import write_netcdf

from .options import OUTPUT_OPTION, InsnameOption, OverwriteOption
from .output import reserve_output_directory, stage_outputs, write_figure, write_result

SEARCH_FORMAT = 1


def search_for_companion(
    files: Annotated[list[str], typer.Argument(help="OIFITS files, globs or directories.")],
    max_sep: Annotated[float | None, typer.Option(help="Outer search radius (mas).")] = None,
    min_sep: Annotated[float | None, typer.Option(help="Inner search radius (mas).")] = None,
    target: Annotated[list[str] | None, typer.Option(help="The star, if several.")] = None,
    insname: InsnameOption = None,
    observable: Annotated[list[str] | None, typer.Option(help="Use only this, e.g. cp.")] = None,
    noise: Annotated[str, typer.Option(help='"auto" or "quoted".')] = "auto",
    limits: Annotated[bool, typer.Option(help="Also find contrast limits.")] = True,
    seed: Annotated[int, typer.Option(help="The seed of the nulls and injections.")] = 0,
    output: Annotated[Path, OUTPUT_OPTION] = Path("search"),
    overwrite: OverwriteOption = False,
) -> None:
    """Search for a companion, and write the fit, its table, maps and figures."""
    from virgil import plots

    data = OIData(
        files, target=target or None, insname=insname or None, observables=observable or None
    )

    def build_setup(scene: Any) -> SearchSetup:
        search_region, model = (min_sep, max_sep, None), (scene, None, None)
        return SearchSetup.from_arguments(
            data, search_region, model, noise, DEFAULT_NULL_COUNT, seed, None, True
        )

    # The printed results include their warnings.
    with reserve_output_directory(output, overwrite) as directory:
        result, contrast_limits = run_search(build_setup(None)), None
        typer.echo(report := f"{result}\n")
        if limits:
            contrast_limits = compute_limits(build_setup(result if result.detected else None))
            typer.echo(f"{contrast_limits}\n")
            report += f"\n{contrast_limits}\n"
        with stage_outputs(directory) as staging_directory:
            write_result(result.fit, staging_directory)
            write_figure(plots.detection_map(result).figure, staging_directory, "map")
            if contrast_limits is not None:
                write_figure(plots.limits(contrast_limits, result), staging_directory, "limits")
            (staging_directory / "search.txt").write_text(report, encoding="utf-8")
            _write_maps_and_tables(
                result, contrast_limits, {"noise": noise, "seed": seed}, staging_directory
            )
    if not limits:
        for stale_name in "limits.png", "limits.pdf", "limits.csv":
            (directory / stale_name).unlink(missing_ok=True)
    typer.echo(f"Wrote {output}")


def _write_maps_and_tables(
    result: Any, limits: Any, settings: dict[str, Any], directory: Path
) -> None:
    """Write the maps as netCDF, and the peaks and the contrast curve as CSV."""
    import pandas as pd
    import xarray as xr

    grid, dimensions = result.grid, ("ddec", "dra")
    peaks = pd.DataFrame(result.peaks, pd.RangeIndex(1, len(result.peaks) + 1, name="peak"))
    peaks.to_csv(directory / "peaks.csv")
    maps = xr.Dataset(
        {"delta_chi2": (dimensions, result.delta_chi2_map), "flux": (dimensions, result.flux_map)},
        {name: (name, grid.axis, {"units": "mas"}) for name in dimensions},
        {
            "virgil_search_format": SEARCH_FORMAT,
            "significance": result.significance,
            "false_alarm_probability": result.false_alarm_probability,
            "min_sep": grid.min_sep,
            "max_sep": grid.max_sep,
            **settings,
        },
    )
    if limits is not None:
        curve = {"separation_mas": limits.separations, "limit_mag": limits.magnitudes}
        pd.DataFrame(curve).to_csv(directory / "limits.csv", index=False)
        attributes = {"units": "mag", "sigma": limits.sigma, "completeness": limits.completeness}
        maps["limit"] = dimensions, limits.magnitude_map, attributes
    write_netcdf(maps, directory / "maps.nc")
