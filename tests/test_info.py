"""`info`, and the way from a video and a few labels to a score."""

import json
import tomllib

import cv2
import numpy as np
import pytest
from footage import save, scene, write_images, write_video

import neurobgs
from neurobgs.cli.main import main

FRAMES, MASKS = scene(40, speed=2)
TINY = {"batches": {"size": 2}, "phases": [{"mode": "tandem", "steps": 2, "learning_rate": 1e-3}]}


def test_sampled_frames_are_labelled_trained_on_and_left_out(tmp_path, capsys):
    video, model = write_video(tmp_path / "yard.mp4", FRAMES), tmp_path / "model.h5"
    neurobgs.info(video, sample=tmp_path / "sample", count=5)
    sampled = sorted((tmp_path / "sample").iterdir())
    assert [int(path.stem) // 8 for path in sampled] == [0, 1, 2, 3, 4]
    for path in sampled:
        assert np.abs(cv2.imread(str(path)).astype(int) - FRAMES[int(path.stem)]).mean() < 6
        save(tmp_path / "few" / path.name, MASKS[int(path.stem)])
    trained = neurobgs.train(video, model, labels=tmp_path / "few", recipe=TINY).model
    frames, labels = (
        write_images(tmp_path / "frames", FRAMES),
        write_images(tmp_path / "all", MASKS),
    )
    assert neurobgs.evaluate(video, model, labels=labels).frames == 35
    assert neurobgs.evaluate(frames, model, labels=labels).frames == 35

    assert main(["info", str(model), "--json"]) == 0
    described = json.loads(capsys.readouterr().out)
    assert described["parameters"] == trained.parameters
    assert described["trained_on"] == [{"name": "yard", "frames": 5}]
    assert main(["info", str(model)]) == 0
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(capsys.readouterr().out)
    assert tomllib.loads(recipe.read_text())["batches"]["size"] == 2
    again = neurobgs.train(video, tmp_path / "again.h5", labels=tmp_path / "few", recipe=recipe)
    assert all(
        np.array_equal(again.model.weights[key], one) for key, one in trained.weights.items()
    )


def test_footage_is_described_and_its_labels_drawn(tmp_path):
    frames = write_images(tmp_path / "frames", FRAMES[:6])
    labels = write_images(tmp_path / "labels", MASKS[2:4], first=2)
    (clip,) = neurobgs.info(frames, labels=labels, draw=tmp_path / "drawn").clips
    assert (clip.frames, clip.height, clip.width, clip.labelled) == (6, 48, 64, 2)
    assert clip.foreground == pytest.approx(100 / (48 * 64))
    change = np.abs(cv2.imread(str(tmp_path / "drawn/000003.jpg")).astype(int) - FRAMES[3])
    assert np.median(change.max(axis=2)[MASKS[3] == 1]) > 40 > 8 > np.median(change)
