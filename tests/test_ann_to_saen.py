"""`convert --to saen`: threshold calibration, then tandem steps."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import torch
from graphs import random_topology
from msgspec.structs import replace

import neurobgs
from neurobgs.cli.main import main
from neurobgs.converters.calibrate import calibrate, spread
from neurobgs.datasets.scenes import write_demo_clip
from neurobgs.datasets.seen.recognition import trained_frames
from neurobgs.datasets.sources import open_source
from neurobgs.modelfile import load_model, save_model
from neurobgs.saen import Autoencoder

TANDEM = {"phases": [{"mode": "tandem", "quantised": True, "steps": 20, "learning_rate": 1e-3}]}


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twin")
    write_demo_clip(folder / "clip")
    recipe = {
        "batches": {"size": 8, "crop": 32},
        "phases": [{"mode": "relu", "steps": 150, "learning_rate": 1e-2}],
    }
    neurobgs.train(folder / "clip", folder / "twin.h5", arch="aen", size=60, recipe=recipe)
    return folder / "clip", folder / "twin.h5"


@pytest.mark.parametrize("seed", range(6))
def test_calibration_keeps_the_ann_and_fits_its_activations_to_the_steps(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = Autoencoder(random_topology(rng), batch_norm=seed % 2).set_mode("relu").eval()
    frames = rng.integers(-128, 128, (2, 3, 16, 24), np.int8)
    planes = torch.tensor(frames).float()
    before = network(planes)
    calibrate(network, list(frames))
    after, steps = network.run(planes), network.topology.steps
    assert torch.allclose(after.logits, before, atol=1e-4 * before.abs().max().item())
    first = after.counts["layer0"]
    assert (first > steps + 0.5).float().mean() < 0.1 and first.max() > 0.9 * steps


@pytest.mark.parametrize("seed", range(4))
def test_an_ann_spread_over_more_steps_is_the_same_ann(seed):
    rng = np.random.default_rng(seed)
    few = random_topology(rng)
    many = replace(few, steps=few.steps + 3)
    one, other = (Autoencoder(t, batch_norm=seed % 2).set_mode("relu").eval() for t in (few, many))
    other.load_state_dict(one.state_dict())
    spread(other, few.steps)
    planes = torch.tensor(rng.integers(-128, 128, (2, 3, 16, 24))).float()
    assert torch.allclose(other(planes), one(planes), atol=1e-4 * one(planes).abs().max().item())


def test_tandem_steps_use_the_anns_frames_and_score_the_others(twin, tmp_path):
    clip, ann = twin
    result = neurobgs.convert(ann, "saen", tmp_path / "m.h5", calibrate=clip, recipe=TANDEM)
    model, (footage,) = load_model(result.path), open_source(clip)
    assert model.kind == "saen" and model.steps == 8 and result.held_out
    seen = trained_frames(footage, load_model(ann).trained_on)
    assert trained_frames(footage, model.trained_on) == seen
    assert result.frames == len(footage.labelled) - len(seen)
    assert result.ann_f_measure == neurobgs.evaluate(clip, ann).f_measure
    assert result.f_measure == neurobgs.evaluate(clip, result.path).f_measure > 0.7


def test_a_leaky_ann_keeps_the_few_steps_that_its_leak_allows(twin, tmp_path):
    ann = load_model(twin[1])
    leaky = ann.recipe | {"network": ann.recipe["network"] | {"decay": 0.75}}
    save_model(dataclasses.replace(ann, recipe=leaky), tmp_path / "leaky.h5")
    frames = shutil.copytree(twin[0] / "input", tmp_path / "frames")
    neurobgs.convert(tmp_path / "leaky.h5", "saen", tmp_path / "m.h5", calibrate=frames)
    assert load_model(tmp_path / "m.h5").steps == 2


def test_with_no_frame_left_over_the_scores_say_so(twin, tmp_path, capsys):
    recipe = tmp_path / "brief.toml"
    recipe.write_text('[[phases]]\nmode = "tandem"\nquantised = true\nsteps = 1\n')
    command = f"convert {twin[1]} --to saen --calibrate {twin[0]} -o {tmp_path / 'm.h5'}"
    assert main([*command.split(), "--split", "all", "--recipe", str(recipe)]) == 0
    assert "training frames (none is held out)" in capsys.readouterr().out


def test_without_labels_it_reports_agreement(twin, tmp_path, capsys):
    frames = shutil.copytree(twin[0] / "input", tmp_path / "frames")
    command = f"convert {twin[1]} --to saen --calibrate {frames} -o {tmp_path / 'm.h5'} --json"
    assert main(command.split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["f_measure"] is None and result["held_out"] and result["agreement"] > 0.7
    assert neurobgs.evaluate(twin[0], tmp_path / "m.h5").f_measure > 0.6
