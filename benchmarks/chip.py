"""Train the `chip` preset, score it, and count its synaptic operations beside the chip's limits.

python benchmarks/chip.py $NEUROBGS_DATA/cdnet/baseline/highway
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import neurobgs
from neurobgs.arrays import Planes
from neurobgs.datasets.sources import open_source
from neurobgs.engine.engine import Engine
from neurobgs.evaluation.protocol import held_out
from neurobgs.graph.chip import fit_on_chip
from neurobgs.graph.topology import INPUT
from neurobgs.inference.running import host_of, planes_of
from neurobgs.model import SpikingModel


def operations(model: SpikingModel, engine: Engine, planes: Planes) -> list[int]:
    """Each core's, in one frame. A chip is sent the input's spikes again at every step."""
    spikes = {name: counts[0].sum(0) for name, counts in engine.counts(planes[None]).items()}
    spikes[INPUT] = model.steps * np.count_nonzero(planes, axis=0)
    found = []
    for spec in model.topology.spiking_layers:
        arriving = np.sum([spikes[name] for name in spec.inputs], axis=0)
        rows, columns = map(spec.reach, arriving.shape)
        found.append(int(rows @ arriving @ columns) * spec.channels)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--fps", type=float, default=25)
    video, fps = vars(parser.parse_args()).values()
    with tempfile.TemporaryDirectory() as folder:
        used = time.process_time()
        run = neurobgs.train(video, Path(folder, "chip.h5"), preset="chip", split="temporal:70%")
        print(f"Trained in {run.seconds:.0f} s, and {time.process_time() - used:.0f} s of CPU.")
    model, (clip,) = run.model, open_source(video)
    assert isinstance(model, SpikingModel)
    score = neurobgs.evaluate(video, model)
    print(f"F {100 * (score.f_measure or 0):.2f} on the last {score.frames} frames.")
    engine, scored = Engine(model.graph), set(held_out([clip], model.trained_on)[0])
    every = planes_of(host_of(model, clip.fps), clip, max(scored) + 1)
    counts = [operations(model, engine, each) for frame, each in every if frame.index in scored]
    fit = fit_on_chip(model.graph, model.usual_size)
    print(fit.broken_limit or f"Millions of synaptic operations a second, at {fps:g} fps:")
    for place, rates in zip(fit.cores, np.transpose(counts) * fps / 1e6, strict=False):
        print(
            f"  {place.layer} on core {place.core}: mean {rates.mean():.1f}, busiest frame "
            f"{rates.max():.1f}, limit {place.limits.operations_a_second / 1e6:.0f}"
        )


if __name__ == "__main__":
    main()
