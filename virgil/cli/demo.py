"""`virgil demo`: simulate, read, fit, sample and plot one night of data."""

from pathlib import Path
from typing import Annotated

import typer

import virgil as vg
from virgil import dist

from .options import OUTPUT_OPTION, OverwriteOption
from .output import (
    collect_warnings,
    reserve_output_directory,
    stage_outputs,
    write_result,
)

DATA_FILE_NAME = "night.fits"


def run_demo(
    output: Annotated[Path, OUTPUT_OPTION] = Path("virgil_demo"),
    seed: Annotated[int, typer.Option(min=0, help="The seed of the noise and the chains.")] = 0,
    draws: Annotated[int, typer.Option(min=1, help="The number of draws per chain.")] = 1000,
    overwrite: OverwriteOption = False,
) -> None:
    """Simulate VLTI data of a star with an asymmetric rim, then read, fit, sample and plot."""
    true_scene = _build_scene(diam=6.0, fwhm=1.2, inc=45, pa=60, az_amps=0.6, az_pas=150, flux=0.8)
    initial_scene = _build_scene(
        diam=5.5, fwhm=1.5, inc=35, pa=45, az_amps=0.3, az_pas=120, flux=1.0
    )
    priors = {
        "rim.diam": dist.Uniform(2, 12),
        "rim.fwhm": dist.LogUniform(0.1, 5),
        "rim.inc": dist.IsotropicInclination(0, 90),
        "rim.pa": dist.Angle(),
        "rim.az_amps": dist.Uniform(0, 1),
        "rim.az_pas": dist.Angle(),
        "rim.flux": dist.LogUniform(0.05, 20),
    }
    overwrite = overwrite or _is_demo_directory(output)
    with (
        collect_warnings() as printed_lines,
        reserve_output_directory(output, overwrite) as directory,
    ):
        typer.echo(f"Simulating a night at the VLTI, and writing it as {output / DATA_FILE_NAME}")
        simulated_data = vg.simulate(true_scene, vg.vlti("medium"), seed=seed)
        data = vg.OIData(simulated_data.write(directory / DATA_FILE_NAME, overwrite=True))
        typer.echo(f"Read back {data!r}\n\nFitting")
        fit_result = vg.fit(initial_scene, priors, data)
        typer.echo(f"{vg.table(fit_result, truth=true_scene)}\n\nSampling")
        posterior = vg.sample(fit_result.model, priors, data, draws=draws, seed=seed)
        with stage_outputs(directory) as staging_directory:
            table = write_result(posterior, staging_directory, true_scene)
        printed_lines += table.lines
        typer.echo(table)
    typer.echo(f"\nWrote {output}: the posterior is run.nc, and the figure is summary.png")


def _build_scene(**rim_parameters: float) -> vg.System:
    return vg.System(star=vg.UniformDisk(0.4), rim=vg.ModulatedGaussianRim(**rim_parameters))


def _is_demo_directory(directory: Path) -> bool:
    """Return whether a previous demo wrote `directory`, so that a rerun needs no --overwrite."""
    try:
        return vg.OIData(directory / DATA_FILE_NAME).insnames == vg.vlti().insnames
    except vg.VirgilError:
        return False
