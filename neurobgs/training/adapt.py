"""Training examples from footage with no labels: generated figures pasted over its own frames.

The footage has real objects in it too. The built-in model finds them, so that they are not taught
as background, and so that figures are pasted at the sizes and places where things really pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes
from neurobgs.datasets.clip import IGNORE, Clip
from neurobgs.datasets.scenes.camera import compressed
from neurobgs.datasets.scenes.figures import figure
from neurobgs.datasets.scenes.materials import spread
from neurobgs.datasets.scenes.pasting import Lighting, Stage
from neurobgs.datasets.seen.fingerprints import Recorder
from neurobgs.errors import UserError
from neurobgs.frontend import retina
from neurobgs.frontend.background.learning import SURPRISING
from neurobgs.frontend.background.scene_model import WARM_UP_FRAMES
from neurobgs.frontend.background.stored import starting_state
from neurobgs.frontend.host import Host
from neurobgs.inference.backends import Backend, log_odds_of, open_backend
from neurobgs.inference.running import planes_of
from neurobgs.model import Arrays, Model, Preprocessing
from neurobgs.modelfile import load_model
from neurobgs.training.builtin import generated_examples
from neurobgs.training.examples import BACKGROUND_SAMPLES, Examples

MAX_FRAMES = 9000
"""Read from each clip: five minutes at 30 frames a second."""
SAMPLES = 300
EXAMPLES = 900
GENERATED_SCENES = 80
"""Mixed in, so that what this footage happens not to show is not forgotten."""
SURE = 1.0
"""Log-odds."""
SPECK = 0.002
"""Of the frame. A smaller blob is a false alarm if the background there is restless."""
SOLID = 0.4
"""So is one in which a smaller share of the pixels surprise."""
ZOOMS = 0.75, 1.0, 1.33
RESTLESS = 20
"""A deviation, in quarters of a level."""


@dataclass(frozen=True)
class _Sample:
    frame: Picture
    background: Arrays
    earlier: NDArray
    label: Picture
    boxes: NDArray
    """Left, top, width and height of each real object."""


def pasted_examples(clips: Sequence[Clip], preprocessing: Preprocessing, seed: int) -> Examples:
    rng, teacher, recorder = np.random.default_rng(seed), load_model(), Recorder()
    examples = generated_examples(preprocessing, GENERATED_SCENES, seed + 1)
    kept = Examples.empty(preprocessing)[1]
    for clip in clips:
        samples = _watch(clip, teacher, preprocessing, -(-SAMPLES // len(clips)), recorder)
        boxes = np.concatenate([sample.boxes for sample in samples])
        for number in range(-(-EXAMPLES // len(clips))):
            sample = samples[number % len(samples)]
            frame, label = _pasted(rng, sample, boxes)
            planes = Host(kept, sample.background).planes(frame, learning_rate=0).copy()
            if examples.for_retina:
                # Whatever is foreground was a few pixels away in the frame before.
                moved = np.roll(
                    planes[retina.SURPRISE] * (label > 0), rng.integers(-4, 5, 2), (0, 1)
                )
                planes[retina.EARLIER] = np.maximum(sample.earlier, moved)
            examples.planes.append(planes)
            examples.labels.append(label)
    if len(clips) == 1:
        spaced = samples[:: -(-len(samples) // BACKGROUND_SAMPLES)]
        frames = [sample.frame.transpose(2, 0, 1) for sample in spaced]
        examples.background = starting_state(frames, [sample.label == 1 for sample in spaced])
    examples.trained_on, examples.clips = recorder.arrays(), clips
    return examples


def _watch(
    clip: Clip, teacher: Model, preprocessing: Preprocessing, most: int, recorder: Recorder
) -> list[_Sample]:
    """Up to `most` evenly spaced frames, each with the background as it then stood."""
    host = Host(Preprocessing(retina.SOURCES, preprocessing.size), fps=clip.fps)
    backends, stride = {zoom: open_backend(None, teacher) for zoom in ZOOMS}, 1
    samples: list[_Sample] = []
    for frame, planes in planes_of(host, clip, MAX_FRAMES):
        recorder.add(clip, frame, trained=True)
        if frame.index < WARM_UP_FRAMES or (frame.index - WARM_UP_FRAMES) % stride:
            continue
        assert host.background
        image, state = cv2.merge(list(host.working_frame(frame.image))), host.background.state()
        found = _real_objects(_agreed(planes, teacher, backends), planes[retina.SURPRISE], state)
        samples.append(_Sample(image, state, planes[retina.EARLIER].copy(), *found))
        if len(samples) > most:
            samples, stride = samples[::2], 2 * stride
    if not samples:
        raise UserError(
            f"{clip.name} is too short to adapt to: it needs more than {WARM_UP_FRAMES} frames. "
            "Give longer footage, or masks with --labels."
        )
    return samples


def _agreed(planes: Planes, teacher: Model, backends: dict[float, Backend]) -> NDArray:
    """The teacher's mean log-odds over mirrored and zoomed copies, whose mistakes differ."""
    total, size = np.zeros(planes.shape[1:], np.float32), planes.shape[:0:-1]
    for zoom, backend in backends.items():
        rows, columns = ((np.arange(max(side * zoom, 1)) / zoom).astype(int) for side in size[::-1])
        zoomed = planes[:, rows].take(columns, 2)
        for way in (1, -1):
            spikes = retina.spikes_of(zoomed[..., ::way].copy(), teacher.preprocessing.gate)
            log_odds = log_odds_of(backend.logits(spikes))[:, ::way] * teacher.logit_scale
            total += cv2.resize(log_odds.astype(np.float32), size).clip(-4 * SURE, 4 * SURE)
    return total / (2 * len(backends))


def _real_objects(
    log_odds: NDArray, surprise: Planes, background: Arrays
) -> tuple[Picture, NDArray]:
    """A label that trusts only the teacher's surest pixels, and the boxes of what it found."""
    count, blobs, stats, _ = cv2.connectedComponentsWithStats((log_odds > 0).view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    around = cv2.medianBlur(background["deviation"], 15)
    deviations = np.bincount(blobs.ravel(), around.ravel(), count) / areas.clip(1)
    solid = np.bincount(blobs.ravel(), surprise.ravel() > SURPRISING, count) > SOLID * areas
    real = (areas > SPECK * blobs.size) & solid | (deviations < RESTLESS)
    real[0] = False
    found = real[blobs]
    # In a calm place even a suspicion may be someone standing still. What the teacher is sure is
    # background stays so, but for an object's rim: left open, shadows drift into the mask.
    rim, near = (cv2.dilate(found.view(np.uint8), np.ones((side, side))) > 0 for side in (7, 25))
    label = (rim | (log_odds > -SURE) & (near | (around < RESTLESS))) * np.uint8(IGNORE)
    label[found & (log_odds > SURE)] = 1
    return label, stats[real & (areas >= 20), :4]


def _pasted(rng: np.random.Generator, sample: _Sample, boxes: NDArray) -> tuple[Picture, Picture]:
    stage = Stage(sample.frame.astype(np.float32), Lighting.random(rng))
    if rng.random() < 0.15:
        stage.relight(rng)
    stage.scatter(rng, min(sample.label.shape), int(rng.integers(1, 4)))
    for left, top, width, height in rng.permutation(boxes)[: rng.integers(1, 4)]:
        length = np.clip(max(width, height) * spread(rng, 0.7, 1.4), 5, min(sample.label.shape))
        ground = stage.picture[top + height // 2, left + width // 2].clip(0, 255)
        subject = figure(rng, length, ground, person=height > 1.8 * width)
        stage.place(subject, *rng.normal((left + width / 2, top + height / 2), length / 2))
    # Only what was touched is compressed again, so that the camera's own noise is learnt as it is.
    frame = cv2.convertScaleAbs(stage.picture.clip(0))
    touched = (cv2.absdiff(frame, sample.frame) > 1).any(axis=2).view(np.uint8)
    filmed = compressed(frame, int(rng.integers(60, 100)))
    cv2.copyTo(filmed, cv2.dilate(touched, np.ones((5, 5), np.uint8)), frame)
    return frame, np.where(stage.cover > 0.5, np.uint8(1), sample.label)
