"""`train` from end to end, on tiny recipes."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import tomli_w
import torch
from footage import scene, write_cdnet, write_images
from tiny import LAYERS, same_weights

import neurobgs
from neurobgs import UserError
from neurobgs.cli.main import main
from neurobgs.datasets.seen.fingerprints import records
from neurobgs.model import MbsModel
from neurobgs.modelfile import load_model
from neurobgs.training import adapt, driver
from neurobgs.training.examples import Examples
from neurobgs.training.recipe import Phase, overlaid


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return tiny.write_clip(tmp_path_factory.mktemp("clips") / "yard")


@pytest.fixture
def train(clip, tmp_path):
    def train(source=clip, **options):
        options = {"recipe": tiny.recipe(), "overwrite": True} | options
        neurobgs.train(source, tmp_path / "model.h5", **options)
        return load_model(tmp_path / "model.h5")

    return train


def trained_frames(model):
    return [(clip.name, set(np.flatnonzero(clip.trained))) for clip in records(model.trained_on)]


def test_the_seed_alone_decides_the_weights(train):
    first = train(seed=1)
    torch.manual_seed(99)
    state = torch.get_rng_state()
    assert same_weights(first, train(seed=1))
    assert torch.equal(state, torch.get_rng_state())
    assert not same_weights(first, train(seed=2))


def test_only_the_split_seed_changes_the_split(train):
    frames = trained_frames(train())
    assert len(frames[0][1]) == 14
    assert trained_frames(train(seed=1)) == frames != trained_frames(train(split_seed=1))


def test_a_recipe_file_shapes_the_network_and_info_prints_it_back(clip, tmp_path, capsys):
    def trained_by(text, name):
        (file := tmp_path / f"{name}.toml").write_text(text, encoding="utf-8")
        assert main(["train", str(clip), "--recipe", str(file), "-o", f"{tmp_path / name}.h5"]) == 0
        capsys.readouterr()
        return load_model(tmp_path / f"{name}.h5")

    first = trained_by("\ufeff" + tomli_w.dumps(tiny.recipe()), "first")
    shapes = [layer.weight.shape for layer in first.graph.layers]
    assert (shapes, first.graph.steps) == ([(8, 4, 3, 3), (8, 8, 1, 1), (8, 1, 4, 4)], 2)
    assert main(["info", str(tmp_path / "first.h5")]) == 0
    assert same_weights(first, trained_by(capsys.readouterr().out, "second"))


def with_layer(**changes):
    return {"network": {"layers": [LAYERS[0], LAYERS[1] | changes, LAYERS[2]]}}


WIDE = [LAYERS[0] | {"channels": 4096}, LAYERS[1] | {"channels": 4096, "kernel": 15}, LAYERS[2]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"batches": {"sise": 4}}, "unknown field `sise`"),
        ({"netwrok": {}}, "unknown field `netwrok`"),
        ({"batches": {"size": "4"}}, "batches.size"),
        ({"phases": [{"steps": 2, "optimiser": "lion"}]}, "'lion'"),
        ({"phases": [{"steps": 2, "learning_rate": float("nan")}]}, "`learning_rate` must be"),
        ({"phases": []}, "`phases` is empty"),
        ({"network": {"steps": 33}}, "1 to 32 time steps"),
        ({"network": {"layers": WIDE}}, "over the limit of 100,000,000"),
        ({"input": {"planes": ["purple"]}}, "no plane 'purple'"),
        (with_layer(inputs=["dwon"]), "'mix' must read earlier layers"),
        (with_layer(kernel=2), "'mix' has stride 1, so its kernel must be odd"),
        (with_layer(kernel=3, stride=2), "'up' is the readout"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(train, tmp_path, changes, message):
    (file := tmp_path / "mine.toml").write_text(tomli_w.dumps(overlaid(tiny.recipe(), changes)))
    with pytest.raises(UserError, match=re.escape(message)):
        train(recipe=file)
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    "options",
    [
        {"device": "gpu"},
        {"device": "cuda:99"},
        {"device": "meta"},
        {"seed": -1},
        {"seed": 2**64},
        {"split_seed": -1},
        {"arch": "cnn"},
        {"preset": "fat"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(train, options):
    with pytest.raises(UserError, match=str(*options.values())):
        train(**options)


def test_an_energy_budget_reaches_the_recipe_of_a_spiking_model_alone(train):
    assert train(energy_budget=1e9).recipe["loss"]["energy_budget"] == 1e9
    with pytest.raises(UserError, match="Raise the energy budget"):
        train(energy_budget=1.0)
    with pytest.raises(UserError, match="Only a spiking model"):
        train(energy_budget=1e9, arch="aen")


def test_training_further_starts_from_the_weights_and_remembers_both_clips(train, tmp_path):
    first, other = train(), tiny.write_clip(tmp_path / "drive", seed=1)
    gentle = {"phases": [{"steps": 2, "quantised": True, "learning_rate": 1e-5}]}
    further = train(other, start_from=first, recipe=gentle, split="temporal:5", seed=1)
    kernels = [name for name, weight in first.weights.items() if weight.ndim == 4]
    assert 0 < max(np.abs(first.weights[k] - further.weights[k]).max() for k in kernels) < 1e-4
    assert trained_frames(further) == [*trained_frames(first), ("drive", set(range(5)))]
    with pytest.raises(UserError, match="do not fit"):
        train(start_from=first, recipe=with_layer(channels=5))
    with pytest.raises(UserError, match="missing required field"):
        train(start_from=replace(first, recipe={}), recipe=None)


@pytest.mark.parametrize("optimiser", ["adamw", "adam", "muon", "rmsprop", "sgd"])
def test_every_optimiser_learns_the_clip(train, clip, optimiser):
    rate = {"sgd": 0.3, "rmsprop": 0.003}.get(optimiser, 0.03)
    model = train(recipe=tiny.recipe(60, 5, optimiser=optimiser, learning_rate=rate))
    assert neurobgs.evaluate(clip, model).f_measure > 0.8


class Slope(driver.Trainee):
    """The loss stays 0 and its gradient ½, so plain SGD's moves show the learning rate."""

    steps_per_epoch = 2

    def __init__(self, phase):
        super().__init__("saen", SimpleNamespace(phases=[phase]), Examples(), None)
        self.place, self.places = torch.nn.Parameter(torch.zeros(())), []

    def forward(self, rng):
        self.places.append(self.place.item())
        return (self.place - self.place.detach()) / 2


@pytest.mark.parametrize(
    ("schedule", "epochs", "eighths"),
    [
        ("constant", (1,), [8, 8, 8, 8, 8, 8, 8, 8]),
        ("one_cycle", (1,), [8, 7, 6, 5, 4, 3, 2, 1]),
        ("step", (1,), [8, 8, 4, 4, 2, 2, 1, 1]),
        ("multistep", (1, 3), [8, 8, 4, 4, 4, 4, 2, 2]),
        ("plateau", (1,), [8, 8, 8, 8, 8, 8, 4, 4]),
    ],
)
def test_every_schedule_gives_the_rates_worked_by_hand(schedule, epochs, eighths):
    plain = {"optimiser": "sgd", "learning_rate": 1.0, "momentum": 0.0, "decay": 0.5}
    slope = Slope(Phase(epochs=4, schedule=schedule, decay_epochs=epochs, **plain))
    driver.fit(slope, seed=0)
    assert -16 * np.diff([*slope.places, slope.place.item()]) == pytest.approx(eighths)


@pytest.mark.parametrize(("videos", "steps"), [(1, 3), (4, 9), (500, 41)])
def test_each_further_video_lengthens_a_phase(videos, steps):
    slope = Slope(Phase(steps=3, steps_per_video=2))
    slope.examples.video_starts = list(range(videos))
    driver.fit(slope, seed=0)
    assert len(slope.places) == slope.total_steps == steps


def test_a_diverged_loss_stops_with_a_message_and_leaves_no_model(train, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0)
    wild = tiny.recipe(30, optimiser="sgd", learning_rate=1e9, weight_decay=1.0)
    with pytest.raises(UserError, match=r"diverged.*learning_rate"):
        train(recipe=wild)
    assert not tiny.listing(tmp_path)


def test_a_run_that_learns_nothing_saves_no_model(train, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0.05)
    masks = [mask * 255 for mask in scene(20, speed=8, side=14)[1]]
    blank = write_cdnet(tmp_path / "blank", [np.full((48, 64, 3), 128, np.uint8)] * 20, masks)
    with pytest.raises(UserError, match="learned nothing"):
        train(blank, recipe=tiny.recipe(99, 1))
    assert tiny.listing(tmp_path) == ["blank"]


def test_the_demo_makes_three_models_a_video_and_a_report(tmp_path):
    result = neurobgs.demo(tmp_path, recipe=tiny.recipe())
    kinds = [load_model(path).kind for path in (result.model, result.twin, result.sparse)]
    assert kinds == ["saen", "aen", "sparse"]
    assert trained_frames(load_model(result.model)) == [("clip", set(range(140)))]
    assert neurobgs.info(result.overlay).frames == 200
    assert "twin" in result.report.read_text("utf-8")
    with pytest.raises(UserError, match="--overwrite"):
        neurobgs.demo(tmp_path, recipe=tiny.recipe())


def test_one_videos_labels_are_never_lent_to_another(train, tmp_path):
    sources = []
    for seed, name in enumerate(("yard", "drive")):
        frames, masks = scene(4, seed=seed)
        sources.append(write_images(tmp_path / name, frames))
        write_images(tmp_path / "labels" / name, masks[: 2 + seed])
    with pytest.raises(UserError, match=r"000000.png fits both .*yard and .*drive"):
        train(sources, labels=tmp_path / "labels/yard")
    model = train(sources, labels=tmp_path / "labels")
    assert trained_frames(model) == [("yard", {0, 1}), ("drive", {0, 1, 2})]


def test_an_empty_list_of_sources_is_refused(train):
    with pytest.raises(UserError, match="no footage"):
        train([])


def test_a_source_with_no_labels_among_others_is_named(train, clip, tmp_path, caplog):
    model = train([clip, write_images(tmp_path / "drive", scene(3)[0])])
    assert [name for name, _ in trained_frames(model)] == ["yard"]
    assert "having no labels: drive" in caplog.text


def test_mbs_net_is_not_trained_further_without_labels(train, tmp_path):
    frames = write_images(tmp_path / "drive", scene(3)[0])
    mbs = MbsModel(preprocessing=None, recipe={}, seed=0, parameters=0, weights={}, onnx=b"")
    with pytest.raises(UserError, match="drive has no labels, which MBS-Net needs"):
        train(frames, start_from=mbs, recipe=None)


def test_numpy_numbers_do_as_pythons_do(train, clip, tmp_path):
    def options(whole, real):
        recipe = tiny.recipe(whole(4), learning_rate=real(0.02))
        return {"recipe": recipe, "seed": whole(1), "size": whole(32), "energy_budget": real(1e9)}

    model = train(**options(np.int64, np.float64))
    assert same_weights(model, train(**options(int, float)))
    page, size = tmp_path / "page.html", np.array([16, 24])
    report = neurobgs.energy_report(clip, model, output=page, fps=np.float32(25), size=size)
    assert (report.power.fps, report.layers[-1].neurons) == (25, 16 * 24)
    subtractor = neurobgs.load(model, size=[16, 24], crf=np.True_)
    assert subtractor.host.preprocessing.size == (16, 24)
    assert subtractor.apply(scene(1)[0][0]).shape == (48, 64)
    with pytest.raises(UserError, match="a height and a width"):
        neurobgs.load(model, size=(16, 24, 3))


def test_naming_the_defaults_does_not_stop_adapting(train, tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "GENERATED_SCENES", 0)
    monkeypatch.setattr(adapt, "EXAMPLES", 4)
    frames, short = write_images(tmp_path / "drive", scene(16)[0]), {"phases": [{"steps": 1}]}
    named = train(frames, recipe=short, arch="saen", preset="lean")
    assert same_weights(named, train(frames, recipe=short))
    with pytest.raises(UserError, match="has no labels"):
        train(frames, recipe=short, preset="paper")
