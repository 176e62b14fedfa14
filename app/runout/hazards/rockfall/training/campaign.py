"""The paper's workflow: from a folder of seismograms and a table of launches to a site's training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from runout.core.errors import InvalidInputError
from runout.core.fields import Array
from runout.core.model import Evidence
from runout.core.signals import Event, Extraction, ExtractionRequest, Seismogram
from runout.hazards.rockfall.impacts import RATE, FeatureSettings, extract
from runout.hazards.rockfall.tasks import ROCKFALL, training_facts
from runout.hazards.rockfall.training.estimators import learning_curve, site_methods
from runout.hazards.rockfall.training.launches import MOST_LAG_S, Launches, align, read_launches
from runout.learn.comparison import TrainingPlan
from runout.learn.dataset import Dataset
from runout.learn.train import Campaign, Workflow
from runout.seismic.reader import read_seismogram
from runout.seismic.segments import LOCAL_LIMITS, File
from runout.seismic.side_tables import read_stations

_NOT_SEISMOGRAMS = (".md", ".xlsx", ".xml", ".pdf", ".png", ".jpg", ".log")
# Seismograms with no common clock are laid end to end, this much farther apart than the lag may reach.
_MARGIN_S = 60.0


def read_campaign(campaign: Campaign, plan: TrainingPlan) -> tuple[Dataset, TrainingPlan]:
    """Pick and measure the seismograms as the service will, and keep the impacts that the table lists."""
    table = campaign.launches or _found(campaign.folder, "launches")
    if table is None:
        raise InvalidInputError(
            f"{campaign.folder} has no launches.csv. Name the table with --launches: it has a row an impact, "
            "with block, time, mass_kg and, where known, velocity_m_s."
        )
    campaign = replace(
        campaign, launches=table, stations=campaign.stations or _found(campaign.folder, "stations")
    )
    launches, most_lag_s = read_launches(table, campaign.options), campaign.most_lag_s or MOST_LAG_S

    events: list[Event] = []
    picks_s: list[float] = []
    notes: list[str] = []
    times_s, settings, offset_s = launches.times_s.copy(), None, 0.0
    for rows, seismogram in _seismograms(campaign, launches):
        settings = settings or FeatureSettings.suiting(seismogram)
        extraction = extract(ExtractionRequest(seismogram, facts=settings.facts()))
        notes += [
            n.message for n in (*seismogram.warnings, *extraction.warnings) if n.code != "record_has_gaps"
        ]
        times_s[rows] += offset_s - _origin(seismogram, launches)
        events += (measured := [event for event in extraction.events if event.error is None])
        picks_s += [offset_s + event.window.start_s for event in measured]
        offset_s += max(trace.end_s for trace in seismogram.takes[-1]) + most_lag_s + _MARGIN_S

    alignment = align(times_s, launches.blocks, np.array(picks_s), most_lag_s)
    used = alignment.pick >= 0
    matched = [events[pick] for pick in alignment.pick[used]]
    dataset = Dataset.of(
        ROCKFALL,
        Extraction(matched).columns(list(ROCKFALL.fields)),
        {name: values[used] for name, values in launches.measured.items()},
        launches.blocks[used],
        "block",
    )
    channels = int(np.median([len(event.channels) for event in matched]))
    notes.append(
        f"{used.sum()} of the table's {len(used)} impacts were found among {len(events)} picks, "
        f"after adding {_span(alignment.lag_s[used])} s to its times."
    )
    return dataset, replace(
        plan,
        source=f"{len(dataset)} impacts of {len(set(dataset.groups))} blocks in `{table.name}`, "
        f"recorded on {channels} channels.",
        evidence=Evidence.SIMULATED if launches.simulated else plan.evidence,
        notes=[*plan.notes, *notes],
        facts={"channels": channels},
    )


def adapt(dataset: Dataset, plan: TrainingPlan) -> TrainingPlan:
    """Add the paper's forest and learning curve to a plan, and make the model keep its sampling rate."""
    rates = np.unique(dataset.columns[RATE][~np.isnan(dataset.columns[RATE])]).tolist()
    if len(rates) > 1:
        raise InvalidInputError(
            f"The features are of {rates[0]:g} and of {rates[1]:g} Hz. A model has one rate."
        )
    notes = ["It belongs to this site and this array. Train again if a geophone moves."]
    if not rates:
        notes.append(
            f"The table has no {RATE}, so a record is measured at its own rate, which must be theirs."
        )
    return replace(
        plan,
        own_methods=site_methods(),
        further_scores=learning_curve,
        notes=[*plan.notes, *notes],
        facts=(FeatureSettings.at(rates[0]).facts() if rates else {})
        | training_facts(dataset.measured)
        | plan.facts,
    )


def _found(folder: Path, stem: str) -> Path | None:
    return next(
        (path for kind in ("csv", "xlsx", "xml") if (path := folder / f"{stem}.{kind}").is_file()), None
    )


def _seismograms(campaign: Campaign, launches: Launches) -> Iterator[tuple[np.ndarray, Seismogram]]:
    """Yield each seismogram with a mask of its launches. All files make one, unless the table names files."""
    encoding = campaign.options.encoding
    stations = read_stations(File.of(campaign.stations), encoding) if campaign.stations else None

    def read(paths: Sequence[Path]) -> Seismogram:
        files = map(File.of, paths)
        return read_seismogram(
            files,
            stations,
            campaign.sensitivity,
            rate_hz=campaign.rate_hz,
            encoding=encoding,
            limits=LOCAL_LIMITS,
        )

    if launches.files is None:
        yield np.ones(len(launches.blocks), dtype=np.bool_), read(_paths(campaign, campaign.folder))
        return
    for name in dict.fromkeys(launches.files.tolist()):
        if not name or not (path := campaign.folder / name).exists():
            raise InvalidInputError(
                f'The launch table names the file "{name}", which is not in {campaign.folder}.'
            )
        yield launches.files == name, read(_paths(campaign, path) if path.is_dir() else [path])


def _paths(campaign: Campaign, folder: Path) -> list[Path]:
    tables = {path.resolve() for path in (campaign.launches, campaign.stations) if path}
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and path.suffix.lower() not in _NOT_SEISMOGRAMS
        and path.resolve() not in tables
        and not any(part.lower().startswith((".", "readme")) for part in path.relative_to(folder).parts)
    ]
    if not paths:
        raise InvalidInputError(f"{folder} holds no seismic record.")
    return paths


def _origin(seismogram: Seismogram, launches: Launches) -> float:
    """Return the seismogram's start, on the table's clock."""
    # Seconds since 1970 are as good as a date.
    if not (launches.dated or launches.times_s.min() > 1e8):
        return 0.0
    if seismogram.start is None:
        raise InvalidInputError(
            "The records have no date, so give each time in seconds from the record's start."
        )
    return seismogram.start


def _span(lags_s: Array) -> str:
    return " to ".join(dict.fromkeys(f"{lag:.2f}" for lag in (lags_s.min(), lags_s.max())))


WORKFLOW = Workflow(ROCKFALL, read_campaign, adapt)
