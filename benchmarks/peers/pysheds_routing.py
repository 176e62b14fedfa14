"""Prints the CPU seconds that pysheds takes to route a terrain model, without its start-up or the reading."""

import sys
import time

from pysheds.grid import Grid


def route(path: str) -> float:
    grid = Grid.from_raster(path)
    dem = grid.read_raster(path)
    started = time.process_time()
    conditioned = grid.resolve_flats(grid.fill_depressions(grid.fill_pits(dem)))
    grid.accumulation(grid.flowdir(conditioned))
    return time.process_time() - started


if __name__ == "__main__":
    warm_up, timed = sys.argv[1:]
    route(warm_up)
    print(route(timed))
