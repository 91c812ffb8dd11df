"""Generated scenes: their labels are right, and each trait does what its name says."""

import cv2
import numpy as np
import pytest

from neurobgs.datasets.scenes import shapes
from neurobgs.datasets.scenes.actors import Actor
from neurobgs.datasets.scenes.camera import Mount, Sensor
from neurobgs.datasets.scenes.conditions import EFFECTS, Conditions
from neurobgs.datasets.scenes.figures import poses
from neurobgs.datasets.scenes.pasting import Lighting, Stage
from neurobgs.datasets.scenes.scene import RATES, Scene

SIZE = 49, 66
rng = np.random.default_rng
PICTURE = rng(0).uniform(40, 200, (*SIZE, 3)).astype(np.float32)


def film(seed, traits, frames=12):
    scene = Scene(rng(seed), SIZE, frames, traits)
    return [np.array(part) for part in zip(*map(scene.frame, range(frames)), strict=True)]


@pytest.mark.parametrize("trait", [name for row in RATES for name in row])
def test_every_trait_gives_frames_that_repeat_from_their_seed(trait):
    seed = sum(trait.encode())
    (frames, labels), (again, _) = film(seed, {trait}, 5), film(seed, {trait}, 5)
    assert frames.shape == (5, *SIZE, 3) and labels.shape == (5, *SIZE)
    assert frames.dtype == labels.dtype == np.uint8 and labels.max() <= 1
    assert (frames == again).all() and (frames != film(seed + 1, {trait}, 5)[0]).any()


def test_a_misspelt_trait_is_refused():
    with pytest.raises(ValueError, match="cluods"):
        Scene(rng(0), SIZE, 5, {"cluods"})


def test_light_weather_water_and_camera_motion_are_no_foreground():
    frames, labels = film(0, {"empty", "clouds", "snow", "water", "foliage", "pan", "shake"})
    assert not labels.any() and np.abs(frames[0].astype(int) - frames[-1]).mean() > 5


@pytest.mark.parametrize("traits", [{"crowd"}, {"crowd", "pan"}, {"crowd", "zoom", "shake"}])
def test_labels_lie_where_the_figures_are_drawn(traits, monkeypatch):
    monkeypatch.setattr(Sensor, "film", lambda self, picture: picture)
    monkeypatch.setattr(Lighting, "random", lambda _: Lighting(0, 1, np.ones(3), 0, 0))
    frames, labels = film(3, traits)
    monkeypatch.setattr(Actor, "draw", lambda *_: None)
    changed = np.abs(frames - film(3, traits)[0]).max(axis=3) > 1
    near = np.array([cv2.dilate(label, np.ones((5, 5))) for label in labels]) > 0
    assert changed[labels > 0].mean() > 0.97 and near[changed].mean() > 0.9


def test_busy_figures_last_as_long_as_the_frames_are_busy():
    scene = Scene(rng(1), SIZE, 10_000, set())  # So long that its own cast has yet to come.
    bursts = np.array([scene.frame(time, busy=time % 3 > 0)[1] for time in range(60)]) > 0
    assert not bursts[::3].any()
    assert (bursts[1::3] & bursts[2::3]).sum() > 0.4 * bursts[2::3].sum() > 0


def test_an_actor_stops_and_goes_on():
    actor = Actor([], point=10 + 5j, velocity=2, arrives=4, rests=3)
    assert [actor.where(time).real for time in (0, 4, 6, 7, 9)] == [2, 10, 10, 10, 14]


@pytest.mark.parametrize("kind", [shapes.person, shapes.vehicle, shapes.boat])
def test_a_shadow_touches_its_figure_and_is_no_foreground(kind):
    lighting = Lighting(1, -0.5, np.full(3, 0.5), 0, 0)
    stage = Stage(np.full((120, 120, 3), 100, np.float32), lighting)
    stage.place(poses(rng(2), kind, 40, np.zeros(3), 0)[0], 50, 50)
    body = stage.cover > 0.5
    shadow = (stage.picture[..., 0] < 70) & (stage.cover < 0.1)
    assert shadow.sum() > 0.15 * body.sum() > 0
    assert (shadow & (cv2.dilate(body.view(np.uint8), np.ones((5, 5))) > 0)).any()


@pytest.mark.parametrize("name", EFFECTS)
def test_conditions_change_any_picture_and_leave_the_original(name):
    original, conditions = PICTURE.copy(), Conditions(rng(1), SIZE, 20, {name})
    results = np.array([conditions.apply(original, time) for time in range(20)])
    assert results.dtype == np.float32 and results.min() >= 0
    assert np.abs(results - PICTURE).max() > 4 and (original == PICTURE).all()


@pytest.mark.parametrize("name", ["dusk", "fog"])
def test_dusk_and_fog_reach_nearly_a_tenth(name):
    def contrast(seed):
        conditions = Conditions(rng(seed), SIZE, 10, {name})
        bright, black = (conditions.apply(picture, 10) for picture in (PICTURE, 0 * PICTURE))
        return (bright - black)[:8].mean() / PICTURE[:8].mean()

    left = [contrast(seed) for seed in range(40)]
    assert 0.08 < min(left) < 0.13 and 0.4 < max(left) < 0.7


@pytest.mark.parametrize("name", ["rain", "snow"])
def test_what_falls_lasts_one_frame(name):
    conditions, black = Conditions(rng(0), (120, 160), 9, {name}), np.zeros((120, 160, 3), "f4")
    marked = np.array([conditions.apply(black, time)[..., 0] > 10 for time in range(9)])
    assert marked[1:][marked[:-1]].mean() < 2 * marked.mean() + 0.02


def test_the_sensor_adds_the_noise_that_it_is_asked_for():
    flat = np.full((*SIZE, 3), 128, np.float32)
    spreads = [Sensor(rng(seed), SIZE, 20).film(flat).std() for seed in range(15)]
    assert 17 < np.median(spreads) < 23


def test_a_point_of_the_world_is_seen_where_the_homography_puts_it():
    mount = Mount(rng(4), (120, 160), 20, {"pan", "zoom", "shake"})
    world = cv2.circle(np.zeros(mount.world, np.float32), (128, 72), 3, 1, -1)
    seen = [np.argwhere(mount.view(world, world, time)[1] > 0.5).mean(0) for time in (8, 12)]
    for time, (row, column) in zip((8, 12), seen, strict=True):
        x, y, w = mount.homography(time) @ (128, 72, 1)
        assert (column, row) == pytest.approx((x / w, y / w), abs=0.5)
    assert np.abs(seen[0] - seen[1]).max() > 2
