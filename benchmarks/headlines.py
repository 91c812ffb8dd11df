"""`lean` at its defaults on six CDnet videos and DAVIS: accuracy, energy and speed, beside ANNs.

    NEUROBGS_DATA=... python benchmarks/headlines.py FOLDER [--only accuracy|energy|speed]

It trains the models that FOLDER lacks. Speed needs OpenVINO, and a machine with nothing else to do.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from runs import DATA, VIDEOS, parser_for, train_all
from timing import SIZE, frames_of, race, runtimes_of

import neurobgs
from neurobgs.datasets.sources import open_source
from neurobgs.datasets.splits import training_frames
from neurobgs.engine.engine import Engine
from neurobgs.evaluation.baselines import nearest_training_mask
from neurobgs.evaluation.metrics import Counts
from neurobgs.evaluation.tables import text_table
from neurobgs.frontend.host import Host
from neurobgs.inference.running import walk
from neurobgs.modelfile import load_model

RANDOM, TEMPORAL, DAVIS = "random:70%", "temporal:70%", DATA / "davis2016"
ANNS = {
    "sparse": {"arch": "sparse"},
    "dense-narrow": {"arch": "aen", "recipe": Path(__file__).with_name("dense_narrow.toml")},
}
GATED = ("sparse",)
EQUAL = 0.1
"""The points of F by which an ANN may be behind, and still be an equal."""
EMPTY = "pedestrians", 250
"""A video, and how many of its first frames have nothing in them."""


def control(source, split):
    """The F of copying the nearest training frame's label, averaged over the videos."""
    clips, scores = open_source(source), []
    for clip, trained in zip(clips, training_frames(clips, split, 0), strict=True):
        counts = Counts()
        for index in set(clip.labelled) - set(trained):
            counts += Counts.of(nearest_training_mask(clip, trained, index), clip.label(index))
        scores.append(100 * counts.f_measure)
    return float(np.mean(scores))


def print_with_mean(header, rows):
    mean = ["mean", *np.mean([row[1:] for row in rows], axis=0).tolist()]
    print(text_table(header, [*rows, mean], digits=2), end="\n\n", flush=True)
    return mean[1:]


def cheapest_equal(scores, costs):
    """The name and cost of the cheapest equal ANN or, with no equal, of the most accurate."""
    equals = [name for name in costs if scores[name] >= scores["random"] - EQUAL]
    name = min(equals, key=costs.get) if equals else max(costs, key=scores.get)
    return name if equals else f"{name}, which is no equal", costs[name]


def accuracy(models):
    variants = "random", *ANNS, "temporal"
    rows = [
        [
            name,
            *(100 * neurobgs.evaluate(path, models[f"{name}-{v}"]).f_measure for v in variants),
            control(path, RANDOM),
            control(path, TEMPORAL),
        ]
        for name, path in VIDEOS.items()
    ]
    means = print_with_mean(["F", *variants, "control, random", "control, temporal"], rows)
    return dict(zip(variants, means, strict=False))


def energy(models, scores):
    means = {}
    for variant in ("random", *GATED):
        rows = []
        for name, path in VIDEOS.items():
            report = neurobgs.energy_report(path, models[f"{name}-{variant}"], size=SIZE)
            parts = report.network_energy_pj, report.front_end.energy_pj
            joules = [getattr(part, way) for part in parts for way in ("counted", "with_memory")]
            rows.append([name, *(np.array(joules) / 1e6).tolist()])
        header = [f"µJ, {variant}", "network", "with memory", "front end", "with memory"]
        means[variant] = print_with_mean(header, rows)
    name, frames = EMPTY
    empty = neurobgs.energy_report(VIDEOS[name], models[f"{name}-random"], size=SIZE, frames=frames)
    rows = [
        ["Counted energy of the network, µJ", means["random"][0]],
        ["  on a real scene with nothing in it", empty.network_energy_pj.counted / 1e6],
        ["The front end, µJ", means["random"][2]],
    ]
    for place, way in enumerate(("counted", "with memory")):
        ann, cost = cheapest_equal(scores, {name: means[name][place] for name in GATED})
        rows.append([f"An ANN's network over ours, {way} ({ann})", cost / means["random"][place]])
    return rows


def whole_calls(model, frames):
    """Each call's time in ms: of the model, the built-in one and MOG2."""
    size = frames[0].shape[:2]
    racers = {
        "lean": neurobgs.load(model, threads=1, size=size).apply,
        "built-in": neurobgs.load(threads=1, size=size).apply,
        "MOG2": cv2.createBackgroundSubtractorMOG2().apply,
    }
    return race(racers, frames)


def networks_alone(models, name, frames):
    """Mean ms of the engine, and of each ANN in its fastest runtime, on their own planes."""
    found = {}
    for variant in ("random", *ANNS):
        model = load_model(models[f"{name}-{variant}"])
        host = Host(model.preprocessing.at(SIZE), model.background)
        planes = [host.planes(frame).copy() for frame in frames][:: len(frames) // 50]
        if variant == "random":
            racers = {"engine": Engine(model.graph, 1).logits}
        else:
            planes = [model.inputs(each)[None] for each in planes]
            racers = runtimes_of(model.onnx, planes)
        found[variant] = {runtime: np.mean(ms) for runtime, ms in race(racers, planes).items()}
    return found


def speed(models, scores):
    cv2.setNumThreads(1)
    whole, alone, every = [], [], []
    for name, path in VIDEOS.items():
        frames = frames_of(path)
        every.append(times := whole_calls(models[f"{name}-random"], frames))
        slowest = np.percentile(times["lean"], 99)
        whole.append([name, *(np.mean(ms) for ms in times.values()), slowest])
        alone.append(networks_alone(models, name, frames))
    lean, builtin, mog2, slowest = print_with_mean(["ms", *times, "lean, 99%"], whole)
    means = {v: {r: np.mean([a[v][r] for a in alone]) for r in alone[0][v]} for v in alone[0]}
    rows = [[variant, runtime, ms] for variant in means for runtime, ms in means[variant].items()]
    print(text_table(["Network alone", "In", "Mean ms"], rows, digits=3), end="\n\n")
    ann, ms = cheapest_equal(scores, {name: min(means[name].values()) for name in ANNS})
    (clip,) = open_source(VIDEOS["highway"])
    tiny = [cv2.resize(frame.image, (48, 48), interpolation=cv2.INTER_AREA) for frame in walk(clip)]
    tiny = {name: np.mean(ms) for name, ms in whole_calls(None, tiny).items()}
    median = np.mean([np.median(times["MOG2"]) for times in every])
    return [
        ["MOG2's time over `apply`'s", mog2 / lean],
        ["  over the built-in model's", mog2 / builtin],
        [f"An ANN's time over the engine's ({ann})", ms / means["random"]["engine"]],
        ["The slowest 1% of frames over MOG2's median", slowest / median],
        ["48×48 frames: our time over MOG2's", tiny["built-in"] / tiny["MOG2"]],
        ["Training on highway from the shell, s", training_seconds()],
    ]


def training_seconds():
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "neurobgs", "train", VIDEOS["highway"], "-o", Path(folder, "model.h5")
        start = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return time.perf_counter() - start


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--only", choices=["accuracy", "energy", "speed"], action="append")
    options, jobs = parser.parse_args(), {}
    parts = options.only or ["accuracy", "energy", "speed"]
    variants = {"random": {}, "temporal": {"split": TEMPORAL}, **ANNS}
    for variant, arguments in variants.items():
        for name, path in VIDEOS.items():
            jobs[f"{name}-{variant}"] = {"sources": path, "split": RANDOM} | arguments
    models = train_all(options, jobs | {"davis": {"sources": DAVIS, "split": RANDOM}})

    scores = accuracy(models)
    rows = [["F, random split", scores["random"]], ["F, temporal split", scores["temporal"]]]
    if "accuracy" in parts:
        rows.append(["F, DAVIS", 100 * neurobgs.evaluate(DAVIS, models["davis"]).f_measure])
        rows.append(["  its control", control(DAVIS, RANDOM)])
    rows += energy(models, scores) if "energy" in parts else []
    rows += speed(models, scores) if "speed" in parts else []
    print(text_table([f"At {SIZE[0]}×{SIZE[1]}", "Measured"], rows, digits=2))


if __name__ == "__main__":
    main()
