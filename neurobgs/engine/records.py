"""The records through which the plan, the threads and the kernels speak. Sizes are in bytes.

A spike is a uint32: its slot (x · steps + step), shifted left by `CHANNEL_BITS`, plus its channel.
The readout needs only counts, so a `summed` layer gives one for each neuron that fired, with its
count less one in place of the step.

Each row of a layer has an entry of int64s: the addresses where its spikes begin and end, then a bit
for each pixel that has any.
"""

from typing import Any

import numpy as np

CHANNEL_BITS = 12
CHANNEL_MASK = 2**CHANNEL_BITS - 1
ENTRY_HEAD = 16

Record = Any


def _record(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in " ".join(names).split()])


STAGE = _record(
    # A convolution of stride `down`, over an input whose pixels stand `up` apart, then a pool.
    "kernel up down padding pool input_height input_width height width",
    # `sources` lists each input's entries, their size, and its first row in `weights`. `slots`
    # holds a spike's offsets into currents and weights; for the first layer, each tap's offset.
    "sources source_count slots weights kernel_row weight_row wide",
    # Currents [row of the pool, step, x, channel] at `currents` in a thread's scratch.
    "currents origin pixel step_row pool_row",
    # The neurons. `rests` if none can fire with no input, so that quiet pixels are skipped.
    "blocks bias threshold initial steps rests summed entries entry most_spikes",
    # Scratch begins with a mark bit for each column that may make a neuron fire. `reach` gives the
    # range of pixels that each column touches.
    "mark_words reach",
    # In scratch, for one row: those pixels, the neurons that fired, and their trains, a bit a step.
    "live neurons trains",
)
FRAME = _record(
    "planes plane_count logits overflowed",
    # The first layer packs planes two to an int32 at `pairs` in scratch: [row, pair, x].
    "pairs pair_row tap_count least",
    # A readout's pixel holds a square cell of logits, and its row a band of them. Each of the
    # `pieces` is a block's offset, its lanes that lie in one row of the cell, and where they go.
    "cell_row logit_band pieces piece_count resting_logits",
)
TASK = _record("stage top bottom rank")
"""Rows of one stage. `rank` counts that stage's tasks before it."""
WORKER = _record("scratch first_spike next_spike spikes_end frame tasks_done lingers")
