"""The energy budget, silence, Muon and crops, each against something independent."""

import logging
import re
from itertools import pairwise

import numpy as np
import pytest
import tiny
import torch
from footage import scene, write_cdnet

import neurobgs
from neurobgs.datasets.clip import IGNORE
from neurobgs.engine import reference
from neurobgs.training import penalty
from neurobgs.training.crops import Batches, Crops
from neurobgs.training.examples import Examples
from neurobgs.training.muon import orthogonalised
from neurobgs.training.recipe import overlaid
from neurobgs.training.saen import preset_recipe


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return tiny.write_clip(tmp_path_factory.mktemp("clips") / "yard")


@pytest.fixture
def train(clip, tmp_path):
    def train(changes, steps=4, source=clip, **options):
        recipe = overlaid(tiny.recipe(steps, 1), changes)
        output = tmp_path / "model.h5"
        return neurobgs.train(source, output, recipe=recipe, overwrite=True, **options).model

    return train


def fixed_cost(report):
    """Of the front end and the first layer, whose input reaches every neuron that fires."""
    return sum(layer.energy_pj.counted for layer in report.layers[:2])


def test_a_budget_is_refused_just_under_the_fixed_cost_of_the_largest_frames(train, clip, tmp_path):
    fixed = fixed_cost(neurobgs.energy_report(clip, train({}, split="all")))
    frames, masks = scene(20, size=(16, 16), side=5)
    small = write_cdnet(tmp_path / "small", frames, [mask * 255 for mask in masks])
    with pytest.raises(neurobgs.UserError, match=re.escape(f"costs {fixed:.3g} pJ a frame")):
        train({}, split="all", energy_budget=0.999 * fixed)
    # Two videos start with no stored background, so their planes are not quite the same.
    with pytest.raises(neurobgs.UserError, match="Raise the energy budget"):
        train({}, source=[clip, small], energy_budget=0.85 * fixed)
    assert train({}, split="all", energy_budget=1.001 * fixed).graph


def test_a_tight_budget_gives_fewer_accumulates_than_a_loose_one(train, clip, monkeypatch, caplog):
    monkeypatch.setattr(penalty, "STEER_STEPS", 1)
    caplog.set_level(logging.INFO)
    changes = {"loss": {"accumulates": 1e-3, "foreground_price": 1.0, "free_start": 0.0}}

    def spent(budget):
        caplog.clear()
        report = neurobgs.energy_report(clip, train(changes, 40, split="all", energy_budget=budget))
        assert f"{report.energy_pj.counted:.3g} pJ a training frame" in caplog.text
        return report

    loose = spent(1e9)
    assert "within the budget" in caplog.text
    tight = spent(fixed_cost(loose) + 0.1 * loose.accumulates)
    assert tight.accumulates < 0.75 * loose.accumulates


@pytest.mark.parametrize("silent", [True, False])
def test_a_silent_network_makes_no_spike_from_nothing(train, silent):
    network = {"batch_norm": False, "silent": silent}
    start = train({"network": network})
    for name in ("layers.0.synapses.conv.bias", "layers.1.synapses.conv.bias"):
        start.weights[name][:] = 1  # A threshold a step: enough to fire alone.
    graph = train({"network": network}, start_from=start).graph
    _, trains = reference.run(graph, np.zeros((4, 8, 8), np.int8))
    assert [bool(spikes.any()) for spikes in trains.values()] == [not silent] * 2


@pytest.mark.parametrize("shape", [(16, 24), (64, 288), (32, 8), (1, 64)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    rank = min(shape)
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), False)
    matrix = left * np.geomspace(300, 3, rank) @ right
    found = orthogonalised(torch.tensor(matrix, dtype=torch.float32)).numpy()
    values = np.diag(left.T @ found @ right.T)
    np.testing.assert_allclose(found, left * values @ right, atol=1e-3)
    assert 0.65 < values.min() <= values.max() < 1.25


@pytest.mark.parametrize("size", [(70, 90), (21, 27)])
def test_crops_keep_planes_labels_and_mistakes_aligned_under_zoom_and_flip(size):
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=size).astype(np.uint8)
    planes = np.indices(size).astype(np.int8)  # Each pixel holds its own row and column.
    batches = Batches(size=64, crop=32, foreground=0.3, hard=0.3, flip=True, zoom=2.0)
    crops = Crops(Examples([planes], [label]), batches, 4, ["row", "column"])
    inputs, labels = crops.draw(rng)
    (rows, columns), shown = inputs.long().numpy().swapaxes(0, 1), labels.numpy() != IGNORE
    np.testing.assert_array_equal(labels.numpy()[shown], label[rows, columns][shown])
    slopes = (columns[:, 0, 8] - columns[:, 0, 0]) / 8
    assert slopes.min() < -1 and slopes.max() > 1 and 0 < np.abs(slopes).min() < 1

    log_odds = 2.0 * labels - 1
    log_odds[-1, 9, 3] *= -1
    crops.note_mistakes(log_odds, labels)
    assert crops.mistakes.nonzero().tolist() == [[0, rows[-1, 9, 3] // 16, columns[-1, 9, 3] // 16]]


def flat_examples(frames, backgrounds, video_starts):
    """Planes `red`, `red_change` and `deviation`, each of one value."""
    planes = [
        np.tile(np.int8([frame, frame - background, 9])[:, None, None], (1, 32, 32))
        for frame, background in zip(frames, backgrounds, strict=True)
    ]
    return Examples(planes, [np.zeros((32, 32), np.uint8)] * len(planes), video_starts=video_starts)


def drawn(examples, **batches):
    crops = Crops(examples, Batches(size=300, **batches), 4, ["red", "red_change", "deviation"])
    return crops.draw(np.random.default_rng(0))[0].numpy()


def test_a_stale_background_comes_from_the_same_video_and_changes_only_the_change():
    planes = drawn(flat_examples([10, 20, -100, 100], [1, 2, -60, 60], [0, 2]), stale=1.0)
    assert set(map(tuple, planes[:, :, 0, 0].tolist())) == {
        *[(10, 9, 9), (10, 8, 9), (20, 19, 9), (20, 18, 9)],
        *[(-100, -40, 9), (-100, -128, 9), (100, 127, 9), (100, 40, 9)],
    }


def test_noise_is_in_the_frame_and_not_in_the_background():
    red, change, deviation = drawn(flat_examples([10], [4], [0]), noise=12.0).swapaxes(0, 1)
    assert np.all(red - change == 4)
    spreads = red.std(axis=(1, 2))
    assert 0.13 < (spreads > 0).mean() < 0.27 and 10 < spreads.max() < 13
    assert np.all(deviation[spreads == 0] == 9) and np.all(deviation[spreads > 5] > 25)


def test_a_ghost_is_another_crops_object_taken_for_the_background():
    examples = flat_examples([10, 90], [10, 0], [0])
    examples.labels[1] = np.ones((32, 32), np.uint8)
    planes = drawn(examples, ghosts=1.0)[:, :2, 0, 0].tolist()
    after_objects = {tuple(crop) for before, crop in pairwise(planes) if before[0] == 90}
    assert after_objects == {(10, -80), (90, 0)}


def test_daylight_scales_the_frame_and_its_change_alike():
    # A red of 200 over a background of 100, dimmed to a half or brightened to 1.4 times.
    red, change, _ = drawn(flat_examples([72], [-28], [0]), daylight=2.0).mean(axis=(2, 3)).T
    dimmed = red < 60
    assert 0.06 < dimmed.mean() < 0.2 and red.min() > -128 + 200 * 0.5 * 0.85
    assert np.median(change[dimmed] / (red[dimmed] + 128)) == pytest.approx(0.5, abs=0.02)


def test_rain_brightens_a_few_pixels_of_the_frame_alone():
    red, change, _ = drawn(flat_examples([-50], [-50], [0]), rain=1.0).swapaxes(0, 1)
    assert np.all(change >= 0) and 0.005 < (change > 10).mean() < 0.2
    assert np.all((red - change == -50) | (change == 127))


@pytest.mark.parametrize(("videos", "expected"), [(1, 0.75), (3, 0.075)])
def test_penalty_worked_by_hand(videos, expected):
    # 24 spikes over 16 pixels, at 0.5 each; a tenth of that for several videos.
    terms = penalty.SpikingLoss(dice=1.0, spikes=0.5, many_scenes_price=0.1)
    charge = penalty.Penalty(terms, preset_recipe("lean").topology, 10, videos)
    counts, labels = {"conv1": torch.full((1, 3, 2, 2), 2.0)}, torch.zeros(1, 4, 4)
    assert charge(torch.tensor(0.0), counts, labels).item() == pytest.approx(expected)


def test_a_bad_size_is_not_blamed_on_the_recipe(train):
    with pytest.raises(neurobgs.UserError, match=r"^The working size must be"):
        train({}, size=3)
