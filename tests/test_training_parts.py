"""The energy budget, silence, Muon and crops, each against something independent."""

import logging
import re

import pytest
import tiny
from footage import scene, write_cdnet

import neurobgs
from neurobgs.training import penalty
from neurobgs.training.recipe import overlaid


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
    """What the energy report charges for all but the accumulates."""
    return report.energy_pj.counted - 0.9 * report.accumulates


def test_a_budget_is_refused_just_under_the_fixed_cost_of_the_largest_frames(train, clip, tmp_path):
    fixed = fixed_cost(neurobgs.energy_report(clip, train({})))
    frames, masks = scene(20, size=(16, 16), side=5)
    small = write_cdnet(tmp_path / "small", frames, [mask * 255 for mask in masks])
    for source in (clip, [clip, small]):
        with pytest.raises(neurobgs.UserError, match=re.escape(f"costs {fixed:.3g} pJ a frame")):
            train({}, source=source, energy_budget=0.999 * fixed)
    assert train({}, energy_budget=1.001 * fixed).graph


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
