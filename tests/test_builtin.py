"""The shipped model, frame in to mask out, and how it is made and adapted."""

import logging

import cv2
import numpy as np
import pytest
from stage import filmed, infrared, room, with_person
from watching import travelling

import neurobgs
from neurobgs.datasets.clip import IGNORE
from neurobgs.datasets.scenes import write_demo_clip
from neurobgs.datasets.scenes.figures import Figure
from neurobgs.datasets.scenes.pasting import Lighting, Stage
from neurobgs.datasets.sources import open_source
from neurobgs.errors import UserError
from neurobgs.evaluation.metrics import Counts
from neurobgs.model import Preprocessing
from neurobgs.modelfile import BUILTIN_PATH, load_model
from neurobgs.sections import as_table, parse
from neurobgs.training import adapt, builtin
from neurobgs.training.recipe import PRESETS, read_table
from neurobgs.training.saen import Recipe

ROOM = room()
SHORT = {"phases": [{"mode": "tandem", "quantised": True, "steps": 3, "learning_rate": 1e-4}]}


def watching(picture=ROOM, model=None, **options):
    subtractor = neurobgs.load(model, **options)
    for time in range(20):
        subtractor.apply(filmed(picture, time))
    return subtractor


def f_measure(subtractor, picture, truth):
    return Counts.of(subtractor.apply(filmed(picture, 99)), truth.astype(np.uint8)).f_measure or 0


def test_is_small_and_holds_no_footage():
    model = load_model()
    assert BUILTIN_PATH.stat().st_size < 400_000
    assert not model.background and not model.trained_on
    recipe = parse(read_table(PRESETS / "builtin.toml"), Recipe)
    assert as_table(parse(model.recipe, Recipe)) == as_table(recipe)


@pytest.mark.parametrize("seed", range(3))
def test_finds_a_person_and_nothing_in_an_empty_room(seed):
    subtractor = watching(room(seed))
    assert not subtractor.apply(filmed(room(seed), 50)).any()
    assert f_measure(subtractor, *with_person(room(seed), 80)) > 0.93


def test_leaves_out_a_shadow():
    shadow = cv2.ellipse(
        np.zeros(ROOM.shape[:2], np.float32), (105, 92), (30, 8), 10, 0, 360, 1, -1
    )
    shaded = ROOM * (1 - 0.35 * cv2.blur(shadow, (3, 3))[..., None])
    picture, person = with_person(shaded, 80)
    mask = watching().apply(filmed(picture, 99)) > 0
    assert mask[person].mean() > 0.9 and mask[(shadow > 0) & ~person].mean() < 0.1


def test_finds_small_distant_people_at_1080p():
    street = cv2.resize(room(0, (540, 960)), (1920, 1080))
    subtractor, frames = neurobgs.load(), [filmed(street, time) for time in range(3)]
    for time in range(15):
        subtractor.apply(frames[time % 3])
    picture, people = street, []
    for place in range(6):
        picture, person = with_person(picture, 200 + 297 * place, 150 + 151 * place, height=32)
        people.append(person)
    mask = subtractor.apply(filmed(picture, 99)) > 0
    assert all(mask[person].mean() > 0.5 for person in people)
    assert mask.sum() < 2 * np.sum(people)


def test_works_again_two_seconds_after_a_switch_to_infrared():
    subtractor = watching()
    for time in range(50):
        mask = subtractor.apply(filmed(infrared(ROOM), time)[..., 0])
    assert not mask.any()
    picture, person = with_person(ROOM, 80)
    assert f_measure(subtractor, infrared(picture), person) > 0.85


def test_warns_once_of_a_moving_camera(caplog):
    subtractor = neurobgs.load()
    with caplog.at_level(logging.WARNING):
        for time in range(125):
            subtractor.apply(filmed(travelling(time / 25), time))
    (warning,) = caplog.messages
    assert "camera is moving" in warning and "--arch mbs" in warning


def test_a_pasted_figure_covers_its_own_pixels_and_its_shadow_is_no_foreground():
    shade = np.full(3, 0.5, np.float32)
    stage = Stage(np.full((40, 40, 3), 100, np.float32), Lighting(0, -0.5, shade, 0, 0))
    pixels = np.zeros((12, 8, 4), np.float32)
    pixels[2:-2, 2:-2] = 10, 20, 30, 1
    stage.place(Figure(pixels, upright=True), 20, 16)
    expected = np.zeros((40, 40))
    expected[12:20, 18:22] = 1
    assert (stage.cover == expected).all()
    assert (stage.picture[12:20, 18:22] == (10, 20, 30)).all()
    assert (stage.picture[21:24, 18:22] == 50).all() and (stage.picture[26:] == 100).all()


def test_training_on_generated_scenes_repeats_from_its_seed():
    recipe = parse(read_table(PRESETS / "builtin.toml") | SHORT, Recipe)
    one, same, other = (builtin.generated_examples(recipe.input, 6, seed) for seed in (0, 0, 1))
    assert one.checksum() == same.checksum() != other.checksum()
    first, second = (builtin.train_builtin(recipe, examples, 0).graph for examples in (one, same))
    assert all(
        (a.weight == b.weight).all() for a, b in zip(first.layers, second.layers, strict=True)
    )


@pytest.fixture
def footage(tmp_path, monkeypatch):
    """Someone crosses the room, with no labels."""
    monkeypatch.setattr(adapt, "GENERATED_SCENES", 0)
    monkeypatch.setattr(adapt, "EXAMPLES", 28)
    (folder := tmp_path / "frames").mkdir()
    for time in range(40):
        cv2.imwrite(str(folder / f"{time}.png"), filmed(with_person(ROOM, 4 * time - 20)[0], time))
    return folder


def test_real_objects_are_never_taught_as_background(footage):
    examples = adapt.pasted_examples(open_source(footage), Preprocessing(("surprise",), 240), 0)
    assert len(examples) == 28
    for time, label in enumerate(examples.labels, start=12):
        assert np.isin(label[with_person(ROOM, 4 * time - 20)[1]], (1, IGNORE)).all()
    assert np.abs(examples.background["image"].transpose(1, 2, 0) - ROOM).max() < 8


def test_an_adapted_model_knows_its_scene_and_warns_of_another(footage, tmp_path, caplog):
    path = neurobgs.train(footage, tmp_path / "room.h5", recipe=SHORT).path
    with caplog.at_level(logging.WARNING):
        assert f_measure(neurobgs.load(path), *with_person(ROOM, 80)) > 0.9
        watching(ROOM, path)
        assert not caplog.messages
        watching(room(1), path)
    (warning,) = caplog.messages
    assert "another scene" in warning and "builtin" in warning


def test_a_few_frames_are_too_few_to_adapt_to(footage, tmp_path):
    for time in range(5, 40):
        (footage / f"{time}.png").unlink()
    with pytest.raises(UserError, match="too short"):
        neurobgs.train(footage, tmp_path / "room.h5")


@pytest.mark.parametrize("seed", [0, 1])
def test_swaying_trees_under_changing_light_are_not_a_moving_camera(seed, tmp_path, caplog):
    neurobgs.evaluate(write_demo_clip(tmp_path, seed))
    assert "moving" not in caplog.text


@pytest.mark.parametrize("size", [64, (48, 80)])
def test_adapting_at_another_working_size(size, footage, tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "GENERATED_SCENES", 2)
    model = neurobgs.train(footage, tmp_path / "room.h5", recipe=SHORT, size=size).model
    assert model.preprocessing.size == size
