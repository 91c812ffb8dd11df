"""Trains a benchmark's models side by side, one thread each. A stopped benchmark continues."""

import argparse
import logging
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import neurobgs

DATA = Path(os.environ.get("NEUROBGS_DATA", "."))
VIDEOS = {
    Path(name).name: DATA / "cdnet" / name
    for name in (
        "baseline/highway",
        "baseline/pedestrians",
        "cameraJitter/traffic",
        "dynamicBackground/fall",
        "dynamicBackground/canoe",
        "PTZ/zoomInZoomOut",
    )
}


def train_all(description, jobs):
    """`jobs` maps a model's name to `train`'s arguments. Gives each name's file."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    paths = {name: options.folder / f"{name}.h5" for name in jobs}
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        list(pool.map(_train, paths.values(), jobs.values()))
    return paths


def _train(path, arguments):
    if not path.exists():
        neurobgs.train(output=path, resume=True, **arguments)
