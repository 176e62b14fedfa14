"""`runout simulate`: makes simulated training data."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from runout.cli.common import explained

app = typer.Typer(help="Make simulated training data, offline.", no_args_is_help=True)


@app.command()
@explained
def chute(
    table: Annotated[
        Path, typer.Argument(dir_okay=False, help="The CSV to add to. Runs that it holds are not repeated.")
    ],
    design: Annotated[
        Literal["box", "printed", "checks"],
        typer.Option(help="Six independent inputs, the paper's 29 printed runs, or five of those."),
    ] = "box",
    runs: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, show_default="160 of the box, or all", help="Only the first runs."),
    ] = None,
    resolution: Annotated[
        Literal["coarse", "standard", "paper"],
        typer.Option(help="Soft grains from 30 or from 20 mm, or the paper's: stiff, from 10 mm, and slow."),
    ] = "standard",
    seed: Annotated[int, typer.Option(min=0, max=99, help="Another seed pours another pack of grains.")] = 0,
    keep: Annotated[
        Path | None, typer.Option(file_okay=False, help="Keep each run's input and output in this folder.")
    ] = None,
) -> None:
    """Run grains down a laboratory chute on LIGGGHTS, and measure the speed of their front."""
    import time
    from dataclasses import replace
    from datetime import timedelta
    from tempfile import TemporaryDirectory

    import numpy as np

    from runout.hazards.velocity.training import liggghts, rig

    printed, grains = rig.printed(), replace(rig.RESOLUTIONS[resolution], seed=seed)
    planned = {
        "box": rig.space_filling(runs or rig.BOX_RUNS),
        "printed": list(printed),
        "checks": list(rig.CHECKS),
    }[design][:runs]
    done = liggghts.finished(table, grains)
    left = [inputs for inputs in planned if inputs not in done]
    typer.echo(f"{len(left)} of {len(planned)} runs are left to do.", err=True)
    began = time.monotonic()
    with TemporaryDirectory() as scratch:
        results = liggghts.simulate(left, grains, table, keep or Path(scratch))
        for count, (inputs, speeds) in enumerate(results, 1):
            done[inputs] = speeds
            wait = timedelta(seconds=round((time.monotonic() - began) * (len(left) - count) / count))
            typer.echo(
                f"{count}/{len(left)}  {inputs.label}  {speeds.front_velocity_m_s:.2f} m/s  {wait} to go",
                err=True,
            )
    typer.echo(f"{table} holds all {len(planned)} simulated runs.")
    if gaps := [done[inputs].front_velocity_m_s - printed[inputs] for inputs in planned if inputs in printed]:
        rmse, bias = np.sqrt(np.mean(np.square(gaps))), np.mean(gaps)
        typer.echo(f"Against the paper's printed velocities: RMSE {rmse:.3f} m/s, bias {bias:+.3f} m/s.")
