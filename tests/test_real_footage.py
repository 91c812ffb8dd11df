"""Each kind of real benchmark, and each real video, goes through the verbs, on a tiny budget."""

import shutil

import pytest
from footage import red_model, write_video

import neurobgs
from neurobgs.datasets.sources import open_source
from neurobgs.training.recipe import preset_table

TINY = {"batches": {"size": 2}, "phases": [{"mode": "tandem", "steps": 2, "learning_rate": 1e-3}]}


@pytest.mark.parametrize(
    ("folder", "frames", "held_out"),
    [
        ("cdnet/cameraJitter/traffic", 101, [30]),
        ("cdnet/PTZ", 315, [60]),
        ("davis2016", 239, [15, 12, 18, 15, 12]),
        ("sbi2015", 718, [138, 77]),
        ("camvid", 468, [101]),
    ],
)
def test_a_benchmark_is_trained_on_segmented_and_scored(data, tmp_path, folder, frames, held_out):
    root, split = data / folder, "official" if folder == "camvid" else "random:70%"
    model = neurobgs.train(root, tmp_path / "model.h5", recipe=TINY, size=48).path
    result = neurobgs.evaluate(root, model)
    assert [video.frames for video in result.videos] == held_out
    assert neurobgs.segment(root, tmp_path / "masks", model).frames == frames
    assert neurobgs.evaluate(root, masks=tmp_path / "masks", split=split) == result


@pytest.mark.parametrize(("name", "frames"), [("demo.avi", 51), ("video02.avi", 748)])
def test_a_video_becomes_an_overlay(data, tmp_path, name, frames):
    overlay = neurobgs.segment(data / "videos" / name, tmp_path / "a.mp4", red_model()).output
    assert neurobgs.info(overlay).frames == frames


def test_ten_labelled_frames_of_a_video_are_left_out_of_its_folders_score(data, tmp_path):
    canoe, labels = data / "cdnet/dynamicBackground/canoe", tmp_path / "labels"
    (clip,) = open_source(canoe)
    video = write_video(tmp_path / "a.avi", [frame.image for frame in clip.frames()], "mpeg4")
    labels.mkdir()
    for index in clip.labelled[::20]:
        shutil.copy(clip.labels[index].origin, labels / f"{index:06d}.png")
    model = neurobgs.train(video, tmp_path / "model.h5", labels=labels, recipe=TINY, size=48).path
    assert neurobgs.evaluate(canoe, model).frames == 190


def test_a_twentieth_of_the_default_recipe_learns_a_shaking_camera(data, tmp_path):
    """So short a run varies from 0.92 to 0.96 with its seed, so the median of three is taken."""
    traffic, phases = data / "cdnet/cameraJitter/traffic", preset_table("saen", "lean")["phases"]
    recipe = {"phases": [phase | {"steps": phase["steps"] // 20} for phase in phases]}
    options = {"recipe": recipe, "split": "temporal:70%", "size": 120}
    runs = (neurobgs.train(traffic, tmp_path / f"{n}.h5", seed=n, **options) for n in range(3))
    assert sorted(neurobgs.evaluate(traffic, run.model).f_measure for run in runs)[1] > 0.945
