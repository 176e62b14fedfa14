"""Writes simulated launches as a field campaign would leave them: records, stations and a launch table.

python examples/simulate_launches.py FOLDER [BLOCKS [RATE_HZ]]
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import obspy

from runout.hazards.rockfall.training.simulated import Site

FIRST_LAUNCH = datetime(2026, 6, 1, 10, tzinfo=UTC)
BETWEEN_LAUNCHES = timedelta(minutes=7)
CAMERA_AHEAD = timedelta(seconds=3.4)
COUNTS_PER_M_S = 2e7


def write_campaign(folder: Path, blocks: int = 4, rate_hz: float = 1000.0) -> None:
    """The gully and the array are those of `simulated-soil`; the blocks are new to it."""
    site, random = Site(rate_hz=rate_hz), np.random.default_rng(2026)
    folder.mkdir(parents=True, exist_ok=True)
    stations = ["station,sensitivity,x_m,y_m,z_m,evidence"]
    stations += [
        f"{n},{COUNTS_PER_M_S:.0f},{p.x_m},{p.y_m},{p.z_m},simulated" for n, p in site.stations.items()
    ]
    launches = ["block,time,mass_kg,velocity_m_s,x_m,y_m,z_m,evidence"]
    for block in range(1, blocks + 1):
        impacts, traces = site.launch(random)
        start = FIRST_LAUNCH + (block - 1) * BETWEEN_LAUNCHES
        header = {"network": "XX", "channel": "DPZ", "starttime": start, "sampling_rate": rate_hz}
        record = obspy.Stream(
            obspy.Trace(
                np.rint(trace.velocity * COUNTS_PER_M_S).astype(np.int32), header | {"station": trace.name}
            )
            for trace in traces
        )
        record.write(folder / f"simulated-block-{block}.mseed", format="MSEED", encoding="STEIM2", reclen=512)
        for impact in impacts:
            seen = (start + timedelta(seconds=impact.time_s) + CAMERA_AHEAD).isoformat(
                timespec="milliseconds"
            )
            place = f"{impact.place.x_m},{impact.place.y_m},{impact.place.z_m}"
            launches.append(f"{block},{seen},{impact.mass_kg},{impact.velocity_m_s:.1f},{place},simulated")
    for name, lines in (("stations.csv", stations), ("launches.csv", launches)):
        (folder / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_campaign(Path(sys.argv[1]), *map(int, sys.argv[2:4]))
