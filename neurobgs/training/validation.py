"""Frames held out of the training ones. They draw a curve, and decide nothing."""

import re
from collections import deque
from collections.abc import Sequence

import torch

from neurobgs.datasets.clip import Clip
from neurobgs.errors import UserError
from neurobgs.evaluation.metrics import Counts
from neurobgs.model import Arrays, Preprocessing
from neurobgs.training.driver import Trainee
from neurobgs.training.examples import Examples
from neurobgs.training.losses import batch_log_odds

MOST_FRAMES = 24
"""More are thinned evenly, as they are run at every point of the curve."""

Frames = list[tuple[int, ...]]


def set_aside(training: Frames, amount: str) -> tuple[Frames, Frames]:
    """Each clip's frames to train on, and its last ones, which are least like those."""
    if not (rule := re.fullmatch(r"([0-9]+)|([0-9]+(?:\.[0-9]+)?)%", amount)):
        raise UserError(f"--validate is a share such as 10%, or a number of frames, not {amount}.")
    if not (number := float(rule[1] or rule[2])):
        raise UserError(f"--validate {amount} holds out no frame. Give more, or leave it out.")
    counts = [int(number) if rule[1] else max(1, round(len(f) * number / 100)) for f in training]
    kept = [frames[:-count] for frames, count in zip(training, counts, strict=True)]
    if not any(kept):
        raise UserError(f"--validate {amount} leaves no frame to train on. Give less.")
    return kept, [frames[len(own) :] for frames, own in zip(training, kept, strict=True)]


def validation_examples(
    clips: Sequence[Clip], held: Frames, preprocessing: Preprocessing, background: Arrays
) -> Examples:
    examples, preprocessing = Examples.empty(preprocessing)
    examples.background = background
    every = [(place, index) for place, frames in enumerate(held) for index in frames]
    chosen = every[:: -(-len(every) // MOST_FRAMES)]
    for place, clip in enumerate(clips):
        if wanted := {index for owner, index in chosen if owner == place}:
            deque(examples.take(clip, preprocessing, wanted, max(wanted)), 0)
    return examples


@torch.no_grad()
def f_measure(trainee: Trainee, examples: Examples) -> float | None:
    """Of the network as the present phase runs it, at the working size."""
    modes, counts = {module: module.training for module in trainee.modules()}, Counts()
    trainee.eval()
    for index, label in enumerate(examples.labels):
        planes = torch.from_numpy(examples.inputs(index))[None].to(trainee.device)
        log_odds = batch_log_odds(trainee.logits(planes if examples.for_retina else planes.float()))
        counts += Counts.of(log_odds[0, : len(label), : label.shape[1]].cpu().numpy() > 0, label)
    for module, training in modes.items():
        module.training = training
    return counts.f_measure
