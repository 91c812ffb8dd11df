"""Running over a clip: its frames, or their planes, results or masks.

Each is a generator over `walk`, and closes the decoder however it ends. Use it straight in a `for`,
not through a variable, which a traceback would keep open.
"""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice, takewhile
from typing import TypeVar

from tqdm import tqdm

from neurobgs.arrays import Picture, Planes, Size
from neurobgs.datasets.clip import Clip, Frame
from neurobgs.errors import UserError
from neurobgs.frontend.host import Host
from neurobgs.inference.backends import open_backend
from neurobgs.inference.result import Result
from neurobgs.inference.subtractor import Subtractor
from neurobgs.model import Model

Item = TypeVar("Item")

BATCH_FRAMES = 16


def walk(clip: Clip, stop: int | None = None) -> Generator[Frame]:
    """The frames in order, or the first `stop` of them, with a progress bar."""
    length = min(filter(None, (stop, clip.footage.expected_length)), default=None)
    with closing(clip.frames()) as frames:
        yield from progress(islice(frames, stop), clip, length)


def frames_at(clip: Clip, wanted: Iterable[int]) -> Iterator[Frame]:
    if positions := set(wanted):
        yield from (frame for frame in walk(clip, max(positions) + 1) if frame.index in positions)


def host_of(model: Model, fps: float | None = None, size: int | Size | None = None) -> Host:
    planes = model.preprocessing.at(size)
    return Host(planes, model.background, fps, moving_camera=model.knows_many_scenes)


def subtractor_of(model: Model, clip: Clip, threads: int | None = None) -> Subtractor:
    return Subtractor(model, host_of(model, clip.fps), open_backend(None, model, threads))


def planes_of(host: Host, clip: Clip, stop: int | None = None) -> Iterator[tuple[Frame, Planes]]:
    """The planes' buffer is reused."""
    for frame in walk(clip, stop):
        yield frame, host.planes(frame.image)


def middle_planes(model: Model, clip: Clip, count: int) -> list[Planes]:
    """From a little way in, where there is more to see than at a clip's start."""
    start = min(max(0, (clip.footage.expected_length or 0) - count) // 2, 1000)
    host, stop = host_of(model, clip.fps), start + count
    return [each.copy() for frame, each in planes_of(host, clip, stop) if frame.index >= start]


def masks_of(
    subtractor: Subtractor, clip: Clip, wanted: Collection[int] | None = None
) -> Iterator[tuple[Frame, Picture]]:
    for frame, result in results_of(subtractor, clip, wanted):
        yield frame, result.mask()


def results_of(
    subtractor: Subtractor,
    clip: Clip,
    wanted: Collection[int] | None = None,
    until: Callable[[Frame], bool] = lambda _: False,
) -> Iterator[tuple[Frame, Result]]:
    """Of every frame or the `wanted` ones, before the first for which `until` is true.

    A GPU gets all of a recording's frames in batches, unless the CRF must start afresh at each.
    """
    batched = subtractor.on_gpu and not (clip.footage.live or wanted)
    with closing(walk(clip, max(wanted) + 1 if wanted else None)) as every:
        frames = takewhile(lambda frame: not until(frame), every)
        if batched and (clip.continuous or not subtractor.crf):
            for batch in _batches(frames):
                results = subtractor.observe_batch([frame.image for frame in batch])
                yield from zip(batch, results, strict=True)
            return
        for frame in frames:
            if subtractor.crf and not clip.continuous:
                subtractor.crf.reset()
            if wanted is None or frame.index in wanted:
                yield frame, subtractor.observe(frame.image)
            else:
                subtractor.skip(frame.image)


def _batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    batch: list[Frame] = []
    try:
        for frame in frames:
            batch.append(frame)
            if len(batch) == BATCH_FRAMES:
                yield batch
                batch = []
    except UserError:  # The frames before a damaged one still get their masks.
        yield batch
        raise
    yield batch


def progress(items: Iterable[Item], clip: Clip, total: int | None) -> Iterable[Item]:
    return tqdm(items, clip.name, total, unit="frame", disable=None, leave=False)
