"""An ANN to a spiking model: its thresholds are set, and with labels it trains on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import msgspec

from neurobgs.arrays import Planes
from neurobgs.converters import calibrate
from neurobgs.converters.to_graph import to_graph
from neurobgs.datasets.clip import Clip
from neurobgs.datasets.seen.fingerprints import Recorder, merged
from neurobgs.datasets.seen.recognition import trained_frames
from neurobgs.datasets.sources import open_source
from neurobgs.datasets.splits import rule_of, training_frames
from neurobgs.devices import open_device
from neurobgs.errors import UserError
from neurobgs.evaluation.metrics import Counts
from neurobgs.evaluation.protocol import held_out
from neurobgs.evaluation.scoring import score_model
from neurobgs.files import PathLike
from neurobgs.inference.backends import foreground, open_backend
from neurobgs.inference.running import host_of, planes_of, subtractor_of
from neurobgs.model import Arrays, Model, SpikingModel, Split, TwinModel
from neurobgs.modelfile import check_network_size, save_model
from neurobgs.saen.saved import AutoencoderOptions, autoencoder_of, options_of
from neurobgs.sections import RecipeLike, parse
from neurobgs.training import driver
from neurobgs.training.examples import Examples, collect_examples
from neurobgs.training.recipe import PRESETS, overlaid, read_table
from neurobgs.training.saen import Recipe, Trainee
from neurobgs.weights import weights_of

log = logging.getLogger(__name__)

LEAST_STEPS = 8
"""An ANN has not learnt to make do with the few counts of its recipe's time steps."""
CALIBRATION_FRAMES = 48
LONGEST_STRETCH = 5000
"""Unlabelled footage is sampled over at most this many frames of each video."""


@dataclass(frozen=True)
class Conversion:
    path: Path
    frames: int
    """How many the figures below are from."""
    held_out: bool
    """False where no frame was left over, so that the figures are from the training frames."""
    ann_f_measure: float | None = None
    """With labels, as are the next two."""
    calibrated_f_measure: float | None = None
    f_measure: float | None = None
    agreement: float | None = None
    """Without labels: the F-measure of the spiking model's masks against the ANN's."""
    same_pixels: float | None = None


def ann_to_saen(
    ann: TwinModel,
    path: Path,
    source: PathLike,
    labels: PathLike | None,
    split: str | None,
    split_seed: int,
    recipe: RecipeLike,
    seed: int,
    device: str,
) -> Conversion:
    table, own = ann.recipe | {"input": msgspec.to_builtins(ann.preprocessing)}, options_of(ann)
    if own.decay == 1 and not own.shuffle:  # A leak or a chip's readout is set for its steps.
        table = overlaid(table, {"network": {"steps": max(own.steps, LEAST_STEPS)}})
    table = overlaid(overlaid(table, read_table(PRESETS / "tandem.toml")), read_table(recipe))
    parsed = parse(table, Recipe, recipe)
    for network in (parsed, parse(ann.recipe, Recipe)):
        check_network_size(network.topology)
    open_device(device)
    clips = open_source(source, labels)
    if not any(clip.labelled for clip in clips):
        if split or recipe:
            raise UserError(f"{source} has no labels, which --split and --recipe need.")
        return _calibrate_only(ann, path, clips, parsed.network)

    training, record = _training_frames(ann, clips, split, split_seed)
    examples = collect_examples(clips, training, parsed.input)
    if not any((label == 1).any() for label in examples.labels):
        raise UserError(f"{source}: no training frame has foreground. Change --labels or --split.")
    examples.trained_on = merged(ann.trained_on, examples.trained_on)
    calibrated = calibrated_on(ann, examples, parsed.network)
    trainee = Trainee("saen", parsed, examples, calibrated)
    log.info("Training for %d steps on %d frames.", trainee.total_steps, len(examples))
    driver.fit(trainee, seed, device)
    model = replace(trainee.to_model(seed), split=record)
    save_model(model, path)

    unseen = any(set(clip.labelled) - trained_frames(clip, model.trained_on) for clip in clips)
    chosen = held_out(clips, model.trained_on if unseen else {})
    stages = ann, calibrated, model
    scores = [score_model(clips, chosen, partial(subtractor_of, stage)) for stage in stages]
    return Conversion(path, scores[0].frames, unseen, *(score.f_measure for score in scores))


def _training_frames(
    ann: TwinModel, clips: Sequence[Clip], split: str | None, seed: int
) -> tuple[list[tuple[int, ...]], Split | None]:
    """The ANN's own, so that the frames it has not seen are left to score both models."""
    if split is None:
        seen = [trained_frames(clip, ann.trained_on) for clip in clips]
        own = [tuple(sorted(s & set(c.labelled))) for s, c in zip(seen, clips, strict=True)]
        if any(own):
            return own, ann.split
    return training_frames(clips, split, seed), Split(rule_of(clips, split), int(seed))


def calibrated_on(
    ann: TwinModel, examples: Examples, options: AutoencoderOptions | None = None
) -> SpikingModel:
    """The twin, converted by its thresholds alone, at its own time steps or those of `options`."""
    spaced = range(0, len(examples), -(-len(examples) // CALIBRATION_FRAMES))
    frames = [examples.inputs(example) for example in spaced]
    model = _calibrated(ann, frames, options or options_of(ann))
    return replace(model, background=examples.background)


def _calibrated(
    ann: TwinModel, frames: Sequence[Planes], options: AutoencoderOptions
) -> SpikingModel:
    recipe = overlaid(ann.recipe, {"network": {"steps": options.steps, "decay": options.decay}})
    network = autoencoder_of(replace(ann, recipe=recipe))
    calibrate.spread(network, options_of(ann).steps)
    calibrate.calibrate(network, frames)
    shared = {each.name: getattr(ann, each.name) for each in fields(Model)}
    shared["recipe"] = recipe | {"loss": ann.applied_recipe["loss"]}
    return replace(SpikingModel(**shared, graph=to_graph(network)), weights=weights_of(network))


def _calibrate_only(
    ann: TwinModel, path: Path, clips: Sequence[Clip], options: AutoencoderOptions
) -> Conversion:
    frames, others, used = _samples(ann, clips)
    model = replace(_calibrated(ann, frames, options), trained_on=merged(ann.trained_on, used))
    save_model(model, path)
    spiking, twin = (open_backend(None, each) for each in (model, ann))
    checked, counts = others or frames, Counts()
    for planes in checked:
        counts += Counts.of(foreground(spiking, planes), foreground(twin, planes))
    agreed, same = counts.f_measure, 1 - (counts.pwc or 0) / 100
    return Conversion(path, len(checked), bool(others), agreement=agreed, same_pixels=same)


def _samples(ann: TwinModel, clips: Sequence[Clip]) -> tuple[list[Planes], list[Planes], Arrays]:
    """Planes to calibrate on, others from between them, and the record of the former."""
    samples: list[Planes] = []
    recorder, share = Recorder(), -(-2 * CALIBRATION_FRAMES // len(clips))
    for clip in clips:
        length = min(clip.footage.expected_length or LONGEST_STRETCH, LONGEST_STRETCH)
        interval = -(-length // share)
        for frame, planes in planes_of(host_of(ann, clip.fps), clip, length):
            taken = frame.index % interval == 0
            recorder.add(clip, frame, taken and len(samples) % 2 == 0)
            if taken:
                samples.append(planes.copy())
    return samples[::2], samples[1::2], recorder.arrays()
