import cv2
import numpy as np
import pytest

from neurobgs.errors import UserError
from neurobgs.inference.crf import TemporalCRF


def brute_force(
    probability,
    earlier,
    temporal_weight=0.5,
    spatial_weight=3.5,
    temporal_sigma=2.0,
    label_sigma=2.0,
    spatial_sigma=2.0,
    iterations=10,
):
    """Mean field of Eq. 1 with the full pixel-by-pixel kernel matrices."""
    ys, xs = np.indices(probability.shape).reshape(2, -1)
    squared = np.subtract.outer(ys, ys) ** 2 + np.subtract.outer(xs, xs) ** 2

    def normalised(kernel):
        scale = kernel.sum(1) ** -0.5
        return kernel * np.outer(scale, scale)

    coupling = spatial_weight * normalised(np.exp(-squared / (2 * spatial_sigma**2)))
    for frame in earlier:
        labels = (frame.ravel() > 0.5).astype(float)
        apart = np.subtract.outer(labels, labels) ** 2
        kernel = np.exp(-squared / (2 * temporal_sigma**2) - apart / (2 * label_sigma**2))
        coupling += temporal_weight / len(earlier) * normalised(kernel)
    p = probability.ravel().astype(float)
    unary = -np.log(0.9 * np.stack([1 - p, p], axis=1) + 0.05)
    energy = unary
    for _ in range(iterations + 1):
        belief = np.exp(energy.min(1, keepdims=True) - energy)
        belief /= belief.sum(1, keepdims=True)
        energy = unary + coupling @ belief[:, ::-1]  # Potts: pay for the other label nearby.
    return belief[:, 1].reshape(probability.shape)


def noise(count, size, seed=0):
    return list(np.random.default_rng(seed).random((count, *size), np.float32))


@pytest.mark.parametrize("size", [(1, 1), (5, 40), (16, 16), (21, 35)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"label_sigma": 2 / 255, "temporal_weight": 3, "spatial_weight": 0.5},
        {"temporal_sigma": 5, "spatial_sigma": 0.7, "label_sigma": 0.6, "iterations": 3},
    ],
)
def test_probabilities_match_brute_force(size, options):
    frames, crf = noise(3, size), TemporalCRF(**options)
    for before, frame in zip([frames[0], *frames], frames, strict=False):
        assert crf.refine(frame) == pytest.approx(brute_force(frame, [before], **options), abs=3e-4)


def test_each_earlier_frame_has_a_kernel_and_the_first_stands_in_for_missing_ones():
    options = {"label_sigma": 0.3, "temporal_weight": 2, "spatial_weight": 1}
    frames, crf = noise(5, (12, 19)), TemporalCRF(history=3, **options)
    for now, frame in enumerate(frames):
        earlier = [frames[max(now - back, 0)] for back in (1, 2, 3)]
        assert crf.refine(frame) == pytest.approx(brute_force(frame, earlier, **options), abs=3e-4)


@pytest.mark.parametrize("options", [{}, {"spatial_weight": 30}, {"spatial_weight": 0.5}])
def test_skipping_settled_tiles_changes_no_label(options):
    scene = np.full((36, 100), 0.02, np.float32)
    scene[:, 58:] = 0.99
    scene[10:14, 40:44] = 0.7
    scene[30, 50:60] = 1
    scene = cv2.GaussianBlur(scene, (3, 3), 0)
    crf = TemporalCRF(**options)
    crf.refine(before := np.roll(scene, 3, axis=1))
    refined, expected = crf.refine(scene), brute_force(scene, [before], **options)
    assert 0 < crf._contested.mean() < 0.5
    assert np.array_equal(refined > 0.5, expected > 0.5)
    assert not np.array_equal(refined > 0.5, scene > 0.5) or options == {"spatial_weight": 0.5}
    assert refined == pytest.approx(expected, abs=2e-3)


def test_nothing_is_kept_from_a_frame_but_its_labels():
    busy, calm = noise(1, (64, 96))[0], np.zeros((64, 96), np.float32)
    calm[20:30, 20:30] = 0.9
    used, fresh = TemporalCRF(), TemporalCRF()
    used.refine(busy)
    used.refine(calm)
    assert np.array_equal(used.refine(calm), fresh.refine(calm))


def test_reset_and_a_new_size_start_afresh():
    first, second = noise(2, (20, 20))
    crf, alone = TemporalCRF(), TemporalCRF().refine(second)
    crf.refine(first)
    assert not np.array_equal(crf.refine(second), alone)
    crf.refine(first)
    crf.reset()
    assert np.array_equal(crf.refine(second), alone)
    crf.refine(first[:9])
    assert np.array_equal(crf.refine(second), alone)


@pytest.mark.parametrize(
    "options",
    [{"history": 0}, {"iterations": 0}, {"spatial_sigma": 0}, {"temporal_weight": float("nan")}],
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(UserError, match="CRF"):
        TemporalCRF(**options)
