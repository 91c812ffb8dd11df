"""The background under changing light and noise."""

import numpy as np
import pytest
from stage import HEIGHT, WIDTH, with_person
from watching import ROOM, Watcher, settled, state_of

from neurobgs.frontend.background import cells
from neurobgs.frontend.background.canvas import Canvas
from neurobgs.frontend.background.light import Light
from neurobgs.frontend.operations import new_tally

DOWN, ACROSS = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)[..., None]
LIGHTS = {
    "cloud": lambda t: 0.75 + 0.25 * np.cos((ACROSS + 0.6 * DOWN) / 35 - 2.5 * t),
    "bands": lambda t: 1 + 0.1 * np.sin(DOWN / 14 + 9 * t),
    "beam": lambda t: 1 + 0.5 * np.exp(-((ACROSS + 60 - 150 * t) ** 2 + (DOWN - 70) ** 2) / 2500),
}
WEATHERS = {"dusk": lambda picture: picture * 0.25, "fog": lambda picture: 130 + picture * 0.2}


@pytest.mark.parametrize("light", LIGHTS)
def test_moving_light_is_no_surprise_and_loses_nobody(light):
    watcher, (picture, person) = settled(lambda t: ROOM * LIGHTS[light](0)), with_person(ROOM, 80)
    watcher.watch(2, lambda t: ROOM * LIGHTS[light](t))
    assert watcher.most < 0.01
    watcher.watch(1, lambda t: picture * LIGHTS[light](2 + t))
    assert watcher.surprised[person].mean() > 0.95 and watcher.surprised[~person].mean() < 0.02


def test_a_large_plain_object_on_a_plain_floor_is_not_taken_for_light():
    empty = ROOM.copy()
    empty[30:] = 150
    picture, watcher = empty.copy(), settled(empty)
    picture[45:110, 30:130] *= np.linspace(0.6, 0.8, 100, dtype=np.float32)[:, None]
    assert watcher.watch(5, picture)[45:110, 30:130].mean() > 0.98


def test_what_glare_clips_is_not_lost():
    watcher = settled()
    watcher.watch(1, lambda t: ROOM * (1 + 0.8 * t))
    watcher.watch(8, ROOM * 1.8)
    watcher.watch(1, lambda t: ROOM * (1.8 - 0.8 * t))
    assert watcher.most < 0.005 and not watcher.watch(0, ROOM).any()


def test_a_lamp_stays_white_when_the_rest_dims():
    lit = ROOM.copy()
    lit[20:40, 60:100] = 2000
    watcher = settled(lit)
    watcher.watch(2, lambda t: lit * (1 - 0.2 * t))
    assert watcher.most < 0.005


@pytest.mark.parametrize("weather", WEATHERS)
def test_a_background_stored_by_day_serves_in(weather):
    watcher, (picture, person) = Watcher(state=state_of(lambda _: ROOM)), with_person(ROOM, 80)
    for seconds in (0, 2):
        watcher.watch(seconds, WEATHERS[weather](picture))
        assert watcher.surprised[person].mean() > 0.9 and watcher.surprised[~person].mean() < 0.01
    grey = WEATHERS[weather](ROOM) @ [0.25, 0.5, 0.25]
    assert watcher["brightness"][0, 0] == pytest.approx(grey.mean() - 128, abs=1.5)
    assert watcher["contrast"][0, 0] == pytest.approx(np.abs(grey - grey.mean()).mean(), abs=1)
    assert watcher.background.trouble is None


def test_the_deviation_follows_the_noise_within_two_seconds():
    rng, watcher = np.random.default_rng(0), Watcher(state=state_of(lambda _: ROOM))
    picture, person = with_person(ROOM, 80)
    for sigma in (12, 0):
        watcher.watch(2, lambda _, sigma=sigma: picture + rng.normal(0, sigma, ROOM.shape))
        # The largest of three normal values is 1.33 sigma on average.
        quarters = 4 * 1.33 * np.hypot(sigma, 1.5)
        assert watcher["deviation"][~person].mean() == pytest.approx(quarters, rel=0.25, abs=3)
        assert watcher.surprised[person].mean() > 0.9 and watcher.surprised[~person].mean() < 0.01


@pytest.mark.parametrize(
    ("waves", "noise", "contrasts"), [(0, 0, (1, 8)), (0, 3, (1, 12)), (12, 0, (14, 32))]
)
def test_waves_on_a_plain_scene_raise_its_contrast_but_noise_does_not(waves, noise, contrasts):
    def sea(t):
        grain = np.random.default_rng(round(100 * t)).normal(0, noise, ROOM.shape)
        return 130 + ROOM * 0.2 + waves * np.sin(DOWN / 3 + np.sin(ACROSS / 9) + 7 * t) + grain

    assert contrasts[0] <= settled(sea)["contrast"][0, 0] <= contrasts[1]


@pytest.mark.parametrize("size", [(48, 64), (45, 61), (3, 5)])
def test_the_cells_moments_are_numpys(size):
    rng = np.random.default_rng(0)
    frame, known = rng.integers(0, 256, (2, 3, *size), np.uint8)
    view = Canvas.of(known, np.full(size, 20, np.uint8), 1).packed[: size[0], : size[1]].copy()
    (light := Light(size, new_tally())).survey(frame, view)
    ys, xs = (cells.sampled(*pair) for pair in zip(cells.grid(size), size, strict=True))
    now, was = (each[:, ys[:, None, :, None], xs[:, None]] * 1.0 for each in (frame, known))
    means = [*now.mean((3, 4)), *was.mean((3, 4))]
    shared = (now[1] * was[1]).mean((2, 3)) - means[1] * means[4]
    expected = [*means, now[1].var((2, 3)), was[1].var((2, 3)), shared, shared * 0 + 20]
    np.testing.assert_allclose(light.cells[: cells.SEEN], expected, atol=0.02)
