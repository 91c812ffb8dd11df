"""Training frames as the network will see them: planes and labels at the working size."""

import zlib
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes, Size
from neurobgs.datasets.clip import IGNORE, Clip, Frame
from neurobgs.datasets.seen.fingerprints import Recorder
from neurobgs.frontend import retina
from neurobgs.frontend.background.stored import starting_state
from neurobgs.frontend.host import Host
from neurobgs.inference.running import frames_at, planes_of
from neurobgs.model import Arrays, Preprocessing, Split

MAX_EXAMPLES = 4000
"""More training frames than this are thinned evenly, which keeps memory to a few GB."""
BACKGROUND_SAMPLES, LABELLED_SAMPLES = 64, 16
GATE_SAMPLES = 100
MOST_HIDDEN = 0.005
"""The share of the labelled foreground that may lie where the retina is silent."""
MOST_HIDDEN_AT_HALF = 0.02
"""More, as a gate that is all open costs much energy, and lets in false alarms."""


@dataclass
class Examples:
    planes: list[Planes] = field(default_factory=list)
    labels: list[NDArray[np.uint8]] = field(default_factory=list)
    """0, 1 and IGNORE."""
    background: Arrays = field(default_factory=dict)
    """The starting state that the planes were made from."""
    trained_on: Arrays = field(default_factory=dict)
    clips: Sequence[Clip] = ()
    """The footage that they come from, on which an energy budget measures the front end."""
    split: Split | None = None
    video_starts: list[int] = field(default_factory=lambda: [0])
    """Where each video's examples begin."""
    gate: int | None = None
    """For a retina. `planes` are then those that it reads, so that crops can be disturbed first."""

    @classmethod
    def empty(cls, preprocessing: Preprocessing) -> tuple["Examples", Preprocessing]:
        """For a network that reads these planes; and the planes that are kept for it."""
        if preprocessing.planes != retina.PLANES:
            return cls(), preprocessing
        return cls(gate=preprocessing.gate), Preprocessing(retina.SOURCES, preprocessing.size)

    def take(
        self, clip: Clip, preprocessing: Preprocessing, kept: Collection[int], last: int
    ) -> Iterator[Frame]:
        """Run the host step over a clip up to frame `last`, as inference will, and keep some."""
        host = Host(preprocessing, self.background, clip.fps, moving_camera=not self.background)
        for frame, planes in planes_of(host, clip, last + 1):
            if frame.index in kept:
                self.planes.append(planes.copy())
                self.labels.append(resize_label(clip.label(frame.index), planes.shape[1:]))
            yield frame

    def inputs(self, example: int) -> Planes:
        """The planes that the network reads."""
        planes = self.planes[example]
        return planes if self.gate is None else retina.spikes_of(planes, self.gate)

    @property
    def for_retina(self) -> bool:
        return self.gate is not None

    def fit_gate(self) -> None:
        """Open the gate further if it hides labelled objects, as when a camera follows them."""
        if self.gate is not None and self._hidden_share() > MOST_HIDDEN:
            self.gate //= 2
            if self._hidden_share() > MOST_HIDDEN_AT_HALF:
                self.gate = retina.ALL_OPEN

    def ignore_unseen(self) -> None:
        """Leave out objects in what has just come into view, where there is no change to see.

        They can only be guessed from their looks, which teaches false alarms on new scenery. A
        gate that is all open says that looks are all there is to go by, and a fixed camera has
        no new scenery.
        """
        fixed = np.all(self.background.get("fixed", False))
        if not fixed and self.gate not in (None, retina.ALL_OPEN):
            for at, (planes, label) in enumerate(zip(self.planes, self.labels, strict=True)):
                if (unknown := planes[retina.UNKNOWN] > 0).any():
                    unseen = unknown & ~planes[retina.CHANGE : retina.DEVIATION].any(axis=0)
                    self.labels[at] = np.where(unseen & (label == 1), np.uint8(IGNORE), label)

    def _hidden_share(self) -> float:
        hidden = total = 0
        for example in range(0, len(self), len(self) // GATE_SAMPLES + 1):
            fired = cv2.dilate(self.inputs(example).any(axis=0).view(np.uint8), np.ones((5, 5)))
            objects = self.labels[example] == 1
            hidden, total = hidden + (objects > fired).sum(), total + objects.sum()
        return hidden / max(total, 1)

    def __len__(self) -> int:
        return len(self.planes)

    def video_of(self, example: int) -> range:
        video = bisect(self.video_starts, example)
        return range(*[*self.video_starts, len(self)][video - 1 : video + 1])

    def checksum(self) -> int:
        total = 0
        for array in (*self.planes, *self.labels):
            total = zlib.crc32(np.ascontiguousarray(array).data, total)
        return total


def collect_examples(
    clips: Sequence[Clip], training: Sequence[Sequence[int]], preprocessing: Preprocessing
) -> Examples:
    used = [(clip, frames) for clip, frames in zip(clips, training, strict=True) if frames]
    (examples, preprocessing), recorder = Examples.empty(preprocessing), Recorder()
    examples.video_starts = []
    if len(clips) == 1 and used:
        examples.background = scene_background(*used[0], preprocessing)
    thinning = -(-sum(map(len, training)) // MAX_EXAMPLES)
    for clip, frames in used:
        examples.video_starts.append(len(examples))
        trained = set(frames)
        for frame in examples.take(clip, preprocessing, set(frames[::thinning]), max(frames)):
            recorder.add(clip, frame, frame.index in trained)
    examples.trained_on, examples.clips = recorder.arrays(), [clip for clip, _ in used]
    examples.fit_gate()
    examples.ignore_unseen()
    return examples


def scene_background(clip: Clip, training: Sequence[int], preprocessing: Preprocessing) -> Arrays:
    """A starting state from the training period, leaving out every frame that may be scored."""
    host = Host(preprocessing)
    if not host.uses_background:
        return {}
    period = max(training) + 1
    allowed = sorted(set(range(period)) - set(clip.labelled) | set(training))
    sampled = allowed[:: -(-len(allowed) // BACKGROUND_SAMPLES)]
    sampled = sorted({*sampled, *training[:: -(-len(training) // LABELLED_SAMPLES)]})
    frames = [host.working_frame(frame.image).copy() for frame in frames_at(clip, sampled)]
    size, labelled = frames[0].shape[1:], set(training)
    objects = [resize_label(clip.label(n), size) == 1 if n in labelled else None for n in sampled]
    return starting_state(frames, objects)


def resize_label(label: NDArray[np.uint8], size: Size) -> NDArray[np.uint8]:
    """Each new pixel takes the value that covers most of it."""
    if label.shape == size:
        return label
    values = np.array([0, 1, IGNORE], np.uint8)
    shares = [
        cv2.resize((label == value) * np.uint8(255), size[::-1], interpolation=cv2.INTER_AREA)
        for value in values
    ]
    return values[np.argmax(shares, axis=0)]
