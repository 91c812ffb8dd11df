"""Whole `apply` calls against each peer, alternating in one run, and a training step against BPTT.

python benchmarks/speed.py --lean SOURCE SPIKING.h5 TWIN.h5 [--lean ...] [--paper SOURCE MODEL.h5]
"""

import argparse
import logging
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import onnx
import training_speed
from numba import njit
from onnxruntime import quantization

import neurobgs
from neurobgs.datasets.sources import open_source
from neurobgs.energy.activity import SpikeCounter
from neurobgs.engine import vectors
from neurobgs.evaluation.tables import text_table
from neurobgs.modelfile import load_model

SIZE = 240, 320
TURNS = 5


def frames_of(source, count):
    """Up to `count` frames, ending at the last labelled one."""
    (clip,) = open_source(source)
    start = max(0, clip.labelled[-1] + 1 - count) if clip.labelled else 0
    frames = islice(clip.frames(), start, start + count)
    return [cv2.resize(frame.image, SIZE[::-1], interpolation=cv2.INTER_AREA) for frame in frames]


def int8_twin(twin, frames):
    """The twin with int8 weights and activations, calibrated on these frames."""
    host = neurobgs.load(twin).host
    batches = iter([{"planes": host.planes(f)[None].astype(np.float32)} for f in frames][::10])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(batches, None)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantization.quantize_static(
            onnx.load_from_string(twin.onnx),
            path,
            Reader(),
            activation_type=quantization.QuantType.QUInt8,
        )
        return replace(twin, onnx=path.read_bytes())


def race(subtractors, frames, seconds):
    """Each one's times in ms. They take turns, each at the same frames in order."""
    times = {name: [] for name in subtractors}
    for subtractor in subtractors.values():
        subtractor.apply(frames[0])
    for part in np.array_split(np.arange(len(frames)), TURNS):
        for name, subtractor in subtractors.items():
            time.sleep(0.05)  # Lets the last one's threads stop spinning.
            spent = 0.0
            for place, index in enumerate(part):
                start = time.perf_counter()
                subtractor.apply(frames[index])
                times[name].append(1000 * (time.perf_counter() - start))
                spent += times[name][-1] / 1000
                if spent > seconds / TURNS and place:
                    break
    return times


def mean_rate(model, frames):
    """AvRs on every tenth of the frames that are timed."""
    subtractor, rates = neurobgs.load(model, size=SIZE), []
    for index, frame in enumerate(frames):
        planes = subtractor.host.planes(frame)
        if index % 10 == 9:
            trains = subtractor.backend.trains(planes).values()
            rates.append([np.bitwise_count(train).mean() for train in trains])
    return np.mean(rates)


def rows_for(label, source, model, peers, options):
    frames = frames_of(source, options.frames)
    score = neurobgs.evaluate(source, model).f_measure
    rate = mean_rate(model, frames)
    rows = []
    for threads in (1, 2):
        cv2.setNumThreads(threads)
        racers = {"engine": neurobgs.load(model, threads=threads, size=SIZE)}
        for name, (peer, backend) in peers(frames).items():
            racers[name] = (
                neurobgs.load(peer, backend=backend, threads=threads, size=SIZE)
                if peer
                else cv2.createBackgroundSubtractorMOG2()
            )
        times = race(racers, frames, options.seconds)
        own = np.median(times["engine"])
        for name, spent in times.items():
            median, worst = np.percentile(spent, [50, 99])
            rows.append(
                [
                    label,
                    Path(source).name,
                    f"{score:.4f}",
                    f"{rate:.3f}",
                    str(threads),
                    name,
                    f"{median:.2f}",
                    f"{worst:.2f}",
                    str(len(spent)),
                    f"{median / own:.2f}",
                ]
            )
    return rows


@njit
def add_forever(weights, trains, width, steps, rounds, out):
    current = vectors.no_current(weights, width, steps)
    for event in range(rounds):
        current = vectors.add_event(current, weights, (event & 63) * 64, trains[event & 63])
    vectors.store_sum(current, out, 0)


def peak_adds():
    """A second, in the engine's inner loop alone: cached weights, and a spike in every step."""
    arrays, rounds = (np.ones(64 * 64, np.int16), np.full(64, 15, np.uint32)), 20_000_000
    for _ in range(2):
        start = time.perf_counter()
        add_forever(*arrays, vectors.token(8), vectors.token(4), rounds, np.zeros(64, np.int32))
    return rounds * 64 * 4 / (time.perf_counter() - start)


def adds_reached(source, model, count):
    """Accumulates a second over whole passes of the engine, on one thread."""
    subtractor = neurobgs.load(model, threads=1, size=SIZE)
    counter, adds, seconds = SpikeCounter(subtractor.model.topology, SIZE), 0, 0.0
    for frame in frames_of(source, count):
        planes = subtractor.host.planes(frame)
        activity = counter.count(subtractor.backend.trains(planes))
        adds += sum(layer.accumulates for layer in activity.values())
        start = time.perf_counter()
        subtractor.backend.logits(planes)
        seconds += time.perf_counter() - start
    return adds / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--lean", nargs=3, action="append", default=[], metavar=("SOURCE", "SPIKING", "TWIN"))
    add("--paper", nargs=2, action="append", default=[], metavar=("SOURCE", "SPIKING"))
    add("--builtin", action="append", default=[], metavar="SOURCE")
    add("--frames", type=int, default=400)
    add("--seconds", type=float, default=2.0, help="the most that one peer gets at a thread count")
    options = parser.parse_args()
    logging.disable(logging.WARNING)

    rows, mog2 = [], {"MOG2": (None, None)}
    for source, *paths in options.lean:
        model, twin = map(load_model, paths)

        def peers(frames, model=model, twin=twin):
            return mog2 | {
                "twin, ONNX float": (twin, "onnx"),
                "twin, ONNX int8": (int8_twin(twin, frames), "onnx"),
                "SpikingJelly": (model, "spikingjelly"),
                "snnTorch": (model, "snntorch"),
            }

        rows += rows_for("lean", source, model, peers, options)
    for source in options.builtin:
        rows += rows_for("built-in", source, load_model(), lambda _: mog2, options)
    for source, path in options.paper:
        model = load_model(path)
        simulator = {"SpikingJelly": (model, "spikingjelly")}
        rows += rows_for("paper", source, model, lambda _, peer=simulator: peer, options)
    header = ["Model", "Scene", "F", "AvRs", "Threads", "Runs on", "ms", "99%", "Calls", "× engine"]
    print(f"At {SIZE[0]}×{SIZE[1]}; medians.\n{text_table(header, rows)}\n")
    print(f"The inner loop's peak is {peak_adds() / 1e9:.0f} G adds a second. Whole frames reach:")
    for source, path, *_ in options.lean + options.paper:
        print(f"  {adds_reached(source, path, 30) / 1e9:.1f} G: {Path(path).name}")
    training_speed.main()


if __name__ == "__main__":
    main()
