"""Finding a model's training frames in footage that may be renamed, re-encoded, resized or cut.

In a still scene a frame looks like its neighbours, so likeness alone settles nothing. In order:

1. the same pixels, by checksum;
2. the same run of frames, shifted: every frame alike, and their changes in step;
3. frames picked from the other's: most of the fewer have one clear twin among the more.
"""

from collections.abc import Mapping
from contextlib import closing
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from neurobgs.datasets.clip import Clip
from neurobgs.datasets.fingerprints import Prints, Record, records

Cells = NDArray[np.float32]
Positions = NDArray[np.intp]

TOLERANCE = 2.5
"""The root-mean-square difference, in grey levels, that re-encoding leaves in a thumbnail."""
_MIN_OVERLAP = 5
_MIN_SIGNIFICANCE = 6.0
"""Standard deviations by which changes must agree."""
_MAX_LAG = 0.3
"""Frames. Footage that interleaves with the record is half a frame off."""
_LOOK_PAST = 100
"""Frames read beyond those asked about, for context."""


def trained_frames(
    clip: Clip, *trained_on: Mapping[str, NDArray], last: int | None = None
) -> frozenset[int]:
    """The positions in the clip that any of these `Model.trained_on` records was trained on.

    It reads the clip once, to a little past position `last` if that is given.
    """
    known = [record for arrays in trained_on for record in records(arrays)]
    if not known:
        return frozenset()
    with closing(clip.frames()) as frames:
        prints = Prints.of(islice(frames, None if last is None else last + _LOOK_PAST))
    return frozenset(index for record in known for index in locate(record, prints).tolist())


def locate(record: Record, prints: Prints) -> Positions:
    """Which of `prints` are the record's training frames."""
    old, new = record.prints.cells(), prints.cells()
    checksums = record.prints.checksums
    shift = _best_shift(old, new)
    if shift is not None:
        before, after = _overlap(len(old), len(new), shift)
        identical = np.array_equal(checksums[before], prints.checksums[after])
    # Any frame with a training frame's pixels is one, but where its own place says otherwise.
    found = np.isin(prints.checksums, checksums[record.trained])
    if shift is not None and (identical or _in_step(old[before], new[after])):
        found[after] = record.trained[before]
    elif not np.isin(prints.checksums, checksums).any():
        twins_old, twins_new = _twins(old, new)
        found[twins_new] = record.trained[twins_old]
    return np.flatnonzero(found)


def _overlap(old: int, new: int, shift: int) -> tuple[slice, slice]:
    """Where the two meet, if the new footage starts at the old one's frame `shift`."""
    start, stop = max(shift, 0), min(old, new + shift)
    return slice(start, stop), slice(start - shift, stop - shift)


def _best_shift(old: Cells, new: Cells) -> int | None:
    """The shift at which the changes from frame to frame agree most significantly."""
    if min(len(old), len(new)) < _MIN_OVERLAP:
        return None
    changes_old, changes_new = np.diff(old, axis=0), np.diff(new, axis=0)
    length = 1 << (len(old) + len(new)).bit_length()
    spectrum = np.zeros(length // 2 + 1, np.complex128)
    for cell_old, cell_new in zip(changes_old.T, changes_new.T, strict=True):
        spectrum += np.fft.rfft(cell_old, length) * np.fft.rfft(cell_new, length).conj()
    shifts = np.arange(_MIN_OVERLAP - len(new), len(old) - _MIN_OVERLAP + 1)
    starts, stops = np.maximum(shifts, 0), np.minimum(len(old), len(new) + shifts) - 1
    energy_old, energy_new = (
        np.append(0, np.square(changes).sum(axis=1).cumsum(dtype=np.float64))
        for changes in (changes_old, changes_new)
    )
    energy = (energy_old[stops] - energy_old[starts]) * (
        energy_new[stops - shifts] - energy_new[starts - shifts]
    )
    correlation = (np.fft.irfft(spectrum, length)[shifts] / np.sqrt(energy + 1)).clip(0, 0.999)
    # Fisher's z; ties, as in footage that never changes, go to no shift.
    significance = np.arctanh(correlation) * np.sqrt(stops - starts)
    return int(shifts[np.argmax(significance - 1e-6 * np.abs(shifts))])


def _distance(old: Cells, new: Cells) -> NDArray[np.float32]:
    """Frame by frame, allowing for a change of contrast such as a wrong colour range makes."""
    gain = np.clip(np.vdot(old, new) / (np.vdot(old, old) + 1e-6), 0.8, 1.25)
    return np.sqrt(np.square(new - gain * old).mean(axis=1))


def _in_step(old: Cells, new: Cells) -> bool:
    if np.quantile(_distance(old, new), 0.98) > TOLERANCE:
        return False
    speed_old, speed_new = (old[2:] - old[:-2]) / 2, (new[2:] - new[:-2]) / 2
    agreement = np.vdot(speed_old, speed_new)
    chance = np.linalg.norm(speed_old) * np.linalg.norm(speed_new) / np.sqrt(speed_old.size)
    if agreement <= _MIN_SIGNIFICANCE * chance:
        return False
    return bool(abs(np.vdot((new - old)[1:-1], speed_old)) < _MAX_LAG * agreement)


def _twins(old: Cells, new: Cells) -> tuple[Positions, Positions]:
    """Pairs that are the same frame, where one side's frames were picked from the other's."""
    if len(old) > len(new):
        return _twins(new, old)[::-1]
    centre = new.mean(axis=0)
    few, many = old - centre, new - centre
    lengths = np.square(many).sum(axis=1)
    nearest, clear = np.zeros(len(few), np.intp), np.ones(len(few), bool)
    for start in range(0, len(few), 256):
        block = slice(start, start + 256)
        squares = lengths - 2 * few[block] @ many.T + np.square(few[block]).sum(axis=1)[:, None]
        nearest[block] = squares.argmin(axis=1)
        if len(many) > 1:
            best, second = np.partition(squares, 1, axis=1)[:, :2].T
            clear[block] = best < 0.5 * second
    alike = _distance(old, new[nearest]) <= TOLERANCE
    if (alike & clear).mean() < 0.5:
        alike[:] = False
    return np.flatnonzero(alike), nearest[alike]
