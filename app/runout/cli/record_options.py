"""The options of every command that reads seismic records."""

from pathlib import Path
from typing import Annotated

import typer

from runout.seismic.options import RATE, SENSITIVITY, STATIONS_HELP, WINDOWS_HELP

PANEL = "Seismic records"
Sensitivity = Annotated[float | None, typer.Option(help=SENSITIVITY.meaning, rich_help_panel=PANEL)]
Rate = Annotated[float | None, typer.Option("--sampling-rate-hz", help=RATE.meaning, rich_help_panel=PANEL)]
Stations = Annotated[Path | None, typer.Option(help=STATIONS_HELP, rich_help_panel=PANEL)]
Windows = Annotated[Path | None, typer.Option(help=WINDOWS_HELP, rich_help_panel=PANEL)]
FeaturesOnly = Annotated[
    bool, typer.Option("--features-only", help="Only measure; no model is needed.", rich_help_panel=PANEL)
]
