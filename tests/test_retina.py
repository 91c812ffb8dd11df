"""The retina, against hand-worked blocks and a plain NumPy form of its definition."""

from functools import partial

import cv2
import numpy as np
import pytest
import torch
from graphs import random_topology

from neurobgs.datasets.clip import IGNORE
from neurobgs.frontend import retina
from neurobgs.graph.graph import inputs_of
from neurobgs.saen.network import Autoencoder
from neurobgs.training.examples import Examples

GATE = 28
spikes_of = partial(retina.spikes_of, gate=GATE)


def sources(size=(40, 48), contrast=40, **values):
    planes = np.zeros((len(retina.SOURCES), *size), np.int8)
    for name, value in (values | {"contrast": contrast}).items():
        planes[retina.SOURCES.index(name)] = value
    return planes


def test_a_block_worked_by_hand():
    # Grey changes by (20 + 2·30 − 10) / 4 = 17.5; blue by 10 less than green, and red by 40 less.
    # The colour is (−50, −30, 40): its grey of −17.5 is 27.5 under the scene's brightness.
    planes = sources(deviation=36, surprise=100, earlier=50, brightness=10)
    planes[:6] = np.reshape([-50, -30, 40, 20, 30, -10], (6, 1, 1))
    block = spikes_of(planes)[:, 2:4, 6:8].tolist()
    assert block == [[[3, 3], [3, 3]], [[-3, -6], [-4, 7]], [[-2, 0], [4, 4]]]


def test_nothing_fires_without_surprise():
    planes = np.random.default_rng(0).integers(-128, 128, (12, 40, 48), np.int8)
    planes[retina.SURPRISE], planes[retina.UNKNOWN] = GATE, 0
    assert not spikes_of(planes).any()


def test_a_gate_that_is_all_open_needs_no_surprise():
    assert retina.fire(sources(), np.empty((3, 40, 48), np.int8), retina.ALL_OPEN) == 20 * 24


def test_an_unknown_background_opens_the_gate_and_says_so():
    planes = sources(green=60, unknown=127)
    spikes = retina.spikes_of(planes, 126)
    assert (spikes[2, 1::2, ::2] == -1).all() and (spikes[2, ::2, ::2] > 0).all()


@pytest.mark.parametrize("size", [(40, 48), (37, 51), (8, 9), (2, 2), (1, 1)])
def test_the_gate_is_surprising_cells_and_their_halo(size):
    rng = np.random.default_rng(size)
    planes = sources(size, green_change=50, surprise=127 * (rng.random(size) < 0.06))
    padded = np.pad(planes[retina.SURPRISE], [(0, -side % 4) for side in size])
    means = padded.reshape(len(padded) // 4, 4, -1, 4).mean(axis=(1, 3))
    cells = cv2.dilate(np.uint8(means > GATE), np.ones((5, 5)))
    expected = np.kron(cells, np.ones((4, 4)))[: size[0], : size[1]] > 0
    expected[size[0] // 2 * 2 :] = expected[:, size[1] // 2 * 2 :] = False
    spikes = np.ones((3, *size), np.int8)
    assert retina.fire(planes, spikes, GATE) * 4 == expected.sum()
    np.testing.assert_array_equal(spikes[0] != 0, expected)


@pytest.mark.parametrize(("surprise", "gate"), [(100, GATE), (20, GATE // 2), (0, retina.ALL_OPEN)])
def test_training_opens_the_gate_until_it_hides_no_labelled_object(surprise, gate):
    planes, label = sources(green=60), np.zeros((40, 48), np.uint8)
    label[8:24, 8:24], planes[retina.SURPRISE, 8:24, 8:24] = 1, surprise
    (examples := Examples([planes], [label], gate=GATE)).fit_gate()
    assert examples.gate == gate


@pytest.mark.parametrize(("gate", "third"), [(GATE, IGNORE), (retina.ALL_OPEN, 1)])
def test_training_ignores_objects_that_cannot_be_seen_against_an_unknown_background(gate, third):
    planes = sources((1, 4), unknown=[0, 127, 127, 127], red_change=[0, 9, 0, 0])
    (examples := Examples([planes], [np.uint8([[1, 1, 1, 0]])], gate=gate)).ignore_unseen()
    assert examples.labels[0].tolist() == [[1, 1, third, 0]]


def test_a_quarter_of_the_contrast_gives_the_same_spikes():
    dim = np.random.default_rng(0).integers(-30, 30, (12, 16, 16), np.int8)
    dim[retina.SURPRISE], dim[retina.UNKNOWN], dim[retina.CONTRAST] = 100, 0, 12
    dim[1] = dim[0]  # So that each block's mean grey is a whole number of quarters.
    dim[2] = dim[0]
    bright = dim * np.int8(4)
    bright[retina.SURPRISE : retina.EARLIER + 1] = dim[retina.SURPRISE : retina.EARLIER + 1]
    assert spikes_of(dim).any()
    np.testing.assert_array_equal(spikes_of(bright), spikes_of(dim))


@pytest.mark.parametrize("seed", range(4))
def test_training_looks_up_what_torch_convolves(seed):
    rng = np.random.default_rng(seed)
    topology = random_topology(rng, levels=3)
    first = Autoencoder(topology, batch_norm=False).synapses[0]
    planes, results = rng.integers(-3, 4, (2, 3, 16, 24), np.int8), []
    for inputs in (torch.tensor(planes), torch.tensor(inputs_of(topology, planes)).float()):
        drive = first(inputs)
        results.append([drive, *torch.autograd.grad(drive.sin().sum(), first.parameters())])
    for looked_up, convolved in zip(*results, strict=True):
        torch.testing.assert_close(looked_up, convolved, atol=1e-3, rtol=1e-4)
