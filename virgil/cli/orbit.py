"""`virgil orbit`: search for an orbit, and write the results."""

from pathlib import Path
from typing import Annotated, Any

import typer

from virgil import Astrometry, OIData, RadialVelocities
from virgil.errors import VirgilError
from virgil.orbits import OrbitSearch
from virgil.orbits.orbit_search import run_orbit_search

from .options import OUTPUT_OPTION, InsnameOption, OverwriteOption
from .output import (
    collect_warnings,
    reserve_output_directory,
    stage_outputs,
    write_figure,
    write_result,
)

POSITIONS_FILE = "positions.csv"


def search_for_orbit(
    period: Annotated[tuple[float, float], typer.Option(help="Shortest and longest period (d).")],
    files: Annotated[
        list[str] | None, typer.Argument(help="OIFITS files, globs or directories.")
    ] = None,
    velocities: Annotated[list[Path] | None, typer.Option(help="A table of velocities.")] = None,
    positions: Annotated[list[Path] | None, typer.Option(help="A table of positions.")] = None,
    time_format: Annotated[str | None, typer.Option(help="Of the tables, e.g. byear.")] = None,
    max_sep: Annotated[float | None, typer.Option(help="Search radius (mas).")] = None,
    target: Annotated[list[str] | None, typer.Option(help="The star, if several.")] = None,
    insname: InsnameOption = None,
    posterior: Annotated[bool, typer.Option(help="Also sample a determined orbit.")] = False,
    seed: Annotated[int, typer.Option(help="The seed of the search and the sampler.")] = 0,
    output: Annotated[Path, OUTPUT_OPTION] = Path("orbit"),
    overwrite: OverwriteOption = False,
) -> None:
    """Find an orbit from nights, velocities or positions, and write its tables and figures."""
    data: list[Any] = (
        [OIData(files, target=target or None, insname=insname or None)] if files else []
    )
    data += [RadialVelocities.from_table(x, time_format=time_format) for x in velocities or ()]
    data += [Astrometry.from_table(x, time_format=time_format) for x in positions or ()]
    if not data:
        raise VirgilError("pass OIFITS files, --velocities or --positions")
    with reserve_output_directory(output, overwrite) as directory, collect_warnings() as printed:
        search = run_orbit_search(data, period, max_sep, seed, None, True)
        typer.echo(f"{search}\n")
        printed += [*search.warnings(), *search.fit.warnings()]
        # The errors of the fit would be misleading for an undetermined orbit.
        is_sampled = posterior or not search.is_determined
        result = search.sample(seed=seed) if is_sampled else search.fit
        with stage_outputs(directory) as staging_directory:
            write_result(result, staging_directory)
            _write_search(search, staging_directory)
    if not search.position_columns:
        (directory / POSITIONS_FILE).unlink(missing_ok=True)
    typer.echo(f"Wrote {output}")


def _write_search(search: OrbitSearch, directory: Path) -> None:
    import pandas as pd

    search.save(directory / "search.nc")
    (directory / "search.txt").write_text(f"{search}\n", encoding="utf-8")
    write_figure(search.plot(), directory, "search")
    rows = [(x.weight, x.period, *x.period_range, x.orbit.ecc) for x in search.aliases]
    columns = ["weight", "period", "period_low", "period_high", "ecc"]
    pd.DataFrame(rows, columns=columns).to_csv(directory / "aliases.csv", index=False)
    if search.position_columns:
        search.positions.write(directory / POSITIONS_FILE, format="ascii.csv")
