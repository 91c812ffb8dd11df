import csv
import json

import numpy as np
import pytest
from footage import record_of, red_model, save, scene, write_cdnet, write_images, write_video
from sklearn import metrics

import neurobgs
from neurobgs.cli.main import main
from neurobgs.datasets.sources import open_source
from neurobgs.datasets.splits import training_frames
from neurobgs.evaluation.boundary import boundary_f
from neurobgs.evaluation.metrics import Counts

FRAMES, MASKS = scene(30, speed=2)


@pytest.mark.parametrize("seed", range(5))
def test_counts_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    label, mask = rng.choice([0, 1, 255], (30, 40)), rng.choice([0, 255], (30, 40))
    truth, found = label[label != 255], mask[label != 255] // 255
    counts = Counts.of(mask[:9], label[:9]) + Counts.of(mask[9:], label[9:])
    matrix = metrics.confusion_matrix(truth, found)
    assert [[counts.tn, counts.fp], [counts.fn, counts.tp]] == matrix.tolist()
    precision, recall, f_measure, _ = metrics.precision_recall_fscore_support(truth, found)
    expected = {
        "specificity": recall[0],
        "recall": recall[1],
        "fpr": 1 - recall[0],
        "fnr": 1 - recall[1],
        "pwc": 100 * metrics.zero_one_loss(truth, found),
        "precision": precision[1],
        "f_measure": f_measure[1],
        "foreground_iou": metrics.jaccard_score(truth, found),
        "background_iou": metrics.jaccard_score(truth, found, pos_label=0),
    }
    assert {name: getattr(counts, name) for name in expected} == pytest.approx(expected)


def test_boundary_f_by_hand():
    truth = np.zeros((60, 80), bool)  # The diagonal is 100, so the tolerance is 1 pixel.
    truth[:, 40:] = True
    assert boundary_f(np.roll(truth, 1, 1) & truth, truth) == 1
    assert boundary_f(np.roll(truth, 2, 1) & truth, truth) == 0
    with_stripe = truth.copy()
    with_stripe[:, 10:20] = True  # Three edges, one of them right: precision 1/3, recall 1.
    assert boundary_f(with_stripe, truth) == pytest.approx(0.5)
    assert (boundary_f(truth & False, truth & False), boundary_f(truth & False, truth)) == (1, 0)


def rows(*values):
    return [np.uint8([row]) for row in values]


def test_cdnet_sums_frames_then_averages_videos_then_categories(tmp_path, capsys):
    truth = rows(*[[255, 255, 50, 0, 85, 170]] * 3)
    everything, perfect = [255] * 6, [255, 255, 0, 0, 255, 255]
    results = {
        "one/a": rows(everything, perfect, perfect),  # F 1: frame 1 is outside the range.
        "one/b": rows(perfect, everything, [0] * 6),  # TP 2, FP 2, FN 2, TN 2: F 1/2.
        "two/=c": rows(perfect, [0] * 6, [0] * 6),  # F 0, and no precision.
    }
    for name, masks in results.items():
        write_cdnet(tmp_path / "root" / name, truth, truth, scored=(2, 3))
        write_images(tmp_path / "out/results" / name, masks, "bin{:06d}.png", 1)
    command = ["evaluate", str(tmp_path / "root"), "--masks", str(tmp_path / "out")]
    assert main([*command, "--json", "--csv", str(tmp_path / "scores.csv")]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [video["f_measure"] for video in found["videos"]] == [1, 0.5, 0]
    assert [group["f_measure"] for group in found["categories"]] == [0.75, 0]
    assert (found["f_measure"], found["precision"], found["pwc"]) == (0.375, 0.75, 37.5)
    assert found["counts"] == {"tp": 6, "fp": 2, "fn": 6, "tn": 10}
    table = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert (table[2]["Name"], table[2]["Precision"], table[-1]["F-measure"]) == ("'=c", "", "0.375")
    assert main(command) == 0
    assert "undefined" in capsys.readouterr().out


def test_davis_leaves_the_first_and_last_frame_out_of_j(tmp_path):
    truth = rows([255, 255, 0], [255, 255, 0], [0, 0, 0], [255, 255, 0])
    write_images(tmp_path / "JPEGImages/480p/cow", truth)
    write_images(tmp_path / "Annotations/480p/cow", truth)
    masks = write_images(tmp_path / "out/cow", rows([0, 0, 0], [255, 0, 0], [0, 0, 0], [0, 0, 0]))
    result = neurobgs.evaluate(tmp_path, masks=masks.parent)
    assert (result.region_j, result.boundary_f, result.f_measure) == (0.75, 1, 2 / 7)


@pytest.fixture
def labelled(tmp_path):
    return write_images(tmp_path / "frames", FRAMES), write_images(tmp_path / "labels", MASKS)


def test_training_frames_are_scored_only_when_asked(labelled, tmp_path):
    frames, labels = labelled
    trained = set(training_frames(open_source(frames, labels), "random:70%", 3)[0])
    for index in trained:  # Scoring any of these would show.
        save(labels / f"{index:06d}.png", 1 - MASKS[index])
    model = red_model(trained_on=record_of(frames, trained))
    result = neurobgs.evaluate(frames, model, labels=labels)
    assert (result.f_measure, result.frames, result.frames_left_out) == (1, 9, 21)
    video = write_video(tmp_path / "a.mp4", FRAMES, crf=15)
    assert neurobgs.evaluate(video, model, labels=labels).frames == 9
    asked = neurobgs.evaluate(frames, model, labels=labels, include_trained=True)
    assert asked.frames == 30 and asked.f_measure < 0.1
    masks = neurobgs.segment(frames, tmp_path / "masks", model).output
    same = neurobgs.evaluate(frames, masks=masks, labels=labels, split="random:70%", split_seed=3)
    assert same == result


def test_no_held_out_frame_is_an_error(labelled):
    frames, labels = labelled
    model = red_model(trained_on=record_of(frames, set(range(30))))
    with pytest.raises(neurobgs.UserError, match=r"none is left to score.*\n.*--include-trained"):
        neurobgs.evaluate(frames, model, labels=labels)
    with pytest.raises(neurobgs.UserError, match="no labels"):
        neurobgs.evaluate(frames, model)


@pytest.mark.parametrize("settings", [{}, {"crf": True, "min_area": 5}])
def test_skipping_unscored_frames_changes_no_mask(tmp_path, settings):
    frames = write_images(tmp_path / "frames", FRAMES)
    labels = write_images(tmp_path / "labels", MASKS[20:], first=20)
    model = red_model(("red_change",))
    model.graph.layers[0].bias[:] = -20
    masks = neurobgs.segment(frames, tmp_path / "masks", model, **settings).output
    direct = neurobgs.evaluate(frames, model, labels=labels, **settings)
    assert direct == neurobgs.evaluate(frames, masks=masks, labels=labels)
    assert direct.counts.tp


def test_opencvs_shadows_are_background_and_a_missing_mask_is_an_error(labelled, tmp_path):
    frames, labels = labelled
    masks = write_images(tmp_path / "mog2", [127 + 128 * mask for mask in MASKS])
    assert neurobgs.evaluate(frames, masks=masks, labels=labels).f_measure == 1
    (masks / "000004.png").unlink()
    with pytest.raises(neurobgs.UserError, match=r"no mask for 1 .* 000004"):
        neurobgs.evaluate(frames, masks=masks, labels=labels)
