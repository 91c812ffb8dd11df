"""Each behaviour of the background estimate, on footage whose empty scene is known."""

import cv2
import numpy as np
import pytest
from stage import HEIGHT, WIDTH, filmed, infrared, moved, room, with_person
from watching import ROOM, Watcher, settled, state_of

from neurobgs.errors import UserError
from neurobgs.frontend.background.estimator import PLANES, Background
from neurobgs.frontend.background.trouble import WRONG_SCENE


def test_planes_of_a_hand_worked_frame():
    state = {"image": np.full((3, 32, 32), 60, np.uint8), "deviation": np.full((32, 32), 8)}
    state["image"][:, :, 16:] = 140
    frame, background = state["image"].copy(), Background((32, 32), state=state)
    frame[:, 4, 4], frame[:, 8, 8] = (74, 55, 60), (255, 0, 60)
    planes = background.observe(frame, 0)
    # A deviation of 2 levels: 14 is 8 + 3 deviations, the middle of the scale of surprise.
    assert dict(zip(PLANES, planes[:, 4, 4], strict=True)) == {
        "blue_change": 14, "green_change": -5, "red_change": 0, "deviation": 8, "surprise": 63,
        "brightness": 100 - 128, "contrast": 40, "earlier": 0, "unknown": 0,
    }  # fmt: skip
    assert planes[:3, 8, 8].tolist() == [127, -60, 0]
    assert background.observe(state["image"], 0)[:, 4, 4].tolist() == [
        0,
        0,
        0,
        8,
        0,
        -28,
        40,
        63,
        0,
    ]


@pytest.mark.parametrize("seed", range(4))
def test_starts_from_footage_with_someone_in_it(seed):
    empty, watcher = room(seed), Watcher()
    watcher.watch(1.6, lambda t: with_person(empty, 40 + 50 * t)[0])
    assert watcher.error(empty) < 0.003


@pytest.mark.parametrize("seed", range(4))
def test_clears_the_ghost_of_someone_who_leaves(seed):
    empty = room(seed)
    watcher = settled(with_person(empty, 40)[0])
    watcher.watch(2, lambda t: with_person(empty, 40 + 40 * t)[0])
    assert watcher.error(empty) < 0.003


@pytest.mark.parametrize("fps", [2, 10, 60])
def test_holds_someone_who_stops_for_the_time_set(fps):
    watcher = settled(fps=fps, hold_seconds=8)
    picture, person = with_person(ROOM, 80)
    assert watcher.watch(7, picture)[person].mean() > 0.98
    assert not watcher.watch(3, picture).any()
    assert watcher.watch(2, ROOM).mean() < 0.001


@pytest.mark.parametrize("seed", range(4))
def test_holds_someone_for_a_minute_by_default(seed):
    empty = room(seed)
    picture, person = with_person(empty, 80)
    assert settled(empty, fps=5).watch(60, picture)[person].mean() > 0.98


@pytest.mark.parametrize("top", [0, 25, 40])
def test_keeps_a_huge_slow_object(top):
    def lorry(t):
        picture = ROOM.copy()
        picture[top : top + 80, : round(12 * t)] = (30, 60, 200)
        return picture

    watcher = settled()
    assert watcher.watch(11, lorry)[top : top + 80, :125].all()
    assert watcher.error(ROOM) < 0.01


def test_a_queue_that_fills_the_picture_is_not_taken_for_a_knock():
    watcher, picture, everyone = settled(fps=10), ROOM, np.zeros((HEIGHT, WIDTH), bool)
    for x, y in np.ndindex(5, 2):
        picture, person = with_person(picture, 18 + 31 * x, 30 + 60 * y, height=50)
        everyone |= person
        watcher.watch(1, picture)
    assert watcher.watch(10, picture)[everyone].mean() > 0.98


def test_follows_slow_uneven_light():
    slope = np.linspace(-0.4, 0.4, WIDTH, dtype=np.float32)[:, None]
    watcher = settled(fps=5)
    for step in range(1, 61):
        assert watcher.watch(1, ROOM * (1 + slope * step / 60)).mean() < 0.001


def test_a_change_of_exposure_is_no_change_and_loses_nobody():
    watcher = settled()
    picture, person = with_person(ROOM, 80)
    watcher.watch(1, picture)
    for seconds in (0, 3):
        changed = watcher.watch(seconds, picture * np.float32([0.65, 0.7, 0.75]))
        assert not changed[~person].any() and changed[person].mean() > 0.95


LAMP = np.exp(-(np.hypot(*np.ogrid[-40:80, -60:100]) ** 2) / 1500)[..., None].astype(np.float32)
UPSETS = {
    "lights off": ROOM * 0.2,
    "a lamp": ROOM * (1 + 0.6 * LAMP),
    "a nudge": moved(ROOM, 5, -3),
    "a knock": moved(ROOM, 25, 9, degrees=4),
    "a twist": moved(ROOM, degrees=3),
    "infrared": infrared(ROOM),
}


@pytest.mark.parametrize("upset", UPSETS)
def test_recovers_within_two_seconds(upset):
    watcher = settled()
    assert watcher.watch(2, UPSETS[upset]).mean() < 0.003
    assert watcher.watch(2, ROOM).mean() < 0.003
    assert watcher.background.trouble is None


def test_learns_sway_that_begins_later():
    def windy(t):
        picture = ROOM.copy()
        picture[:40] = moved(ROOM, 3 * np.sin(5 * t), 2 * np.sin(3.3 * t))[:40]
        return picture

    watcher, surprise = settled(fps=6), PLANES.index("surprise")
    watcher.watch(0.35, windy)
    at_first = (watcher.planes[surprise] > 63).sum()
    watcher.watch(60, windy)
    assert (watcher.planes[surprise] > 63).sum() < at_first / 4


def test_learning_rates_mean_what_they_do_in_opencv():
    watcher, (picture, person) = settled(hold_seconds=1), with_person(ROOM, 80)
    before = watcher.background.image()
    assert watcher.watch(3, picture, learning_rate=0)[person].mean() > 0.98
    assert (watcher.background.image() == before).all()
    watcher.watch(0, picture, learning_rate=0.25)
    assert watcher.error(0.75 * ROOM + 0.25 * picture) == 0
    assert not watcher.watch(0, room(1), learning_rate=1).any()
    assert (watcher.background.image() == filmed(room(1), watcher.time)).all()


@pytest.mark.parametrize("scale", [1, 2])
def test_a_stored_state_finds_someone_in_the_first_frame(scale):
    empty = cv2.resize(ROOM, None, fx=scale, fy=scale)
    state = state_of(lambda time: with_person(empty, 8 * scale * time)[0])
    watcher, (picture, person) = Watcher(state=state), with_person(ROOM, 80)
    assert watcher.watch(0, picture)[person].mean() > 0.98
    assert watcher.watch(3, picture)[person].mean() > 0.98
    assert watcher.background.trouble is None


@pytest.mark.parametrize("seed", range(1, 5))
def test_another_scene_is_reported_and_learnt(seed):
    watcher = Watcher(state=state_of(lambda _: ROOM))
    assert not watcher.watch(1, room(seed)).any()
    assert watcher.background.trouble == WRONG_SCENE


@pytest.mark.parametrize("upset", ["lights off", "a nudge", "infrared"])
def test_the_same_scene_at_another_time_is_not_reported(upset):
    watcher = Watcher(state=state_of(lambda _: ROOM))
    watcher.watch(1, ROOM * 0)
    assert watcher.watch(2, UPSETS[upset]).mean() < 0.003
    assert watcher.background.trouble is None


def test_labelled_objects_are_left_out_of_a_stored_state():
    picture, person = with_person(ROOM, 80)
    masks = [person] * 16 + [np.zeros_like(person)] * 4
    state = state_of(lambda time: picture if time < 16 else ROOM, masks)
    watcher = Watcher(state=state)
    assert watcher.error(ROOM) == 0
    assert watcher.watch(3, picture)[person].mean() > 0.98
    assert not watcher["unknown"].any()


def test_what_the_labels_always_hide_is_unknown_until_it_is_seen():
    picture, person = with_person(ROOM, 80)
    watcher = Watcher(state=state_of(lambda _: picture, [person, None] * 10))
    assert watcher.watch(5, picture)[person].mean() > 0.9
    assert (watcher["unknown"][person] == 127).mean() > 0.95 and watcher["unknown"].mean() < 12
    watcher.watch(12, ROOM)
    assert watcher.error(ROOM) < 0.002 and watcher["unknown"][person].mean() < 15


def test_someone_who_stands_where_a_ghost_was_is_not_taken_for_it():
    picture, person = with_person(ROOM, 80)
    watcher = Watcher(state=state_of(lambda _: picture))
    assert not watcher.watch(2, ROOM).any()
    assert watcher.watch(6, picture)[person].mean() > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_holds_a_faint_person_who_fidgets_in_front_of_clutter(seed):
    empty, watcher = room(seed), settled(room(seed), fps=5)

    def reading(t):
        picture, person = with_person(empty, 80 + 1.5 * np.sin(t), height=90)
        return np.where(person[..., None], 0.5 * picture + 30, empty)

    inside = cv2.erode(with_person(empty, 80, height=90)[1].view(np.uint8), np.ones((5, 5))) > 0
    assert watcher.watch(115, reading)[inside].mean() > 0.97


def test_a_background_from_the_user_is_trusted():
    picture, person = with_person(ROOM, 80)
    watcher = Watcher()
    watcher.watch(0, picture, learning_rate=1)
    assert watcher.watch(4, ROOM)[person].mean() > 0.98


@pytest.mark.parametrize("seconds", [0, 1])
def test_an_object_over_most_of_the_view_is_not_absorbed(seconds):
    coat = (cv2.GaussianBlur(room(5), (0, 0), 4) * np.float32([0.6, 0.35, 0.3])).astype(np.float32)

    def covered(t):
        columns = round(0.8 * WIDTH * (min(t / seconds, 1) if seconds else 1))
        return np.concatenate([coat[:, :columns], ROOM[:, columns:]], axis=1)

    watcher = settled()
    assert watcher.watch(6, covered)[:, :125].mean() > 0.98
    assert watcher.watch(0, ROOM).mean() < 0.001


def test_the_old_background_comes_back_after_another_view():
    watcher, (picture, person) = settled(), with_person(ROOM, 80)
    assert not watcher.watch(3, room(3)).any()
    changed = watcher.watch(0, picture)
    assert changed[person].mean() > 0.98 and changed[~person].mean() < 0.001


STARTS = {
    "black": lambda t: ROOM if t > 0 else np.zeros(ROOM.shape, np.uint8),
    "grey": lambda t: ROOM if t > 1 else np.full(ROOM.shape, 128, np.uint8),
    "fade-in": lambda t: ROOM * min(t, 1),
    "lost signal": lambda t: np.zeros(ROOM.shape, np.uint8) if 1 < t < 1.5 else ROOM,
    "infrared": lambda t: ROOM if t < 1 else infrared(ROOM),
}


@pytest.mark.parametrize("start", STARTS)
def test_a_blank_start_or_a_switch_gives_no_foreground(start):
    watcher = Watcher()
    watcher.watch(2, STARTS[start])
    assert watcher.most < 0.005
    picture, person = with_person(STARTS[start](2), 80)
    assert watcher.watch(0, picture)[person].mean() > 0.7


def test_a_frozen_stream_keeps_the_deviation():
    watcher = settled(fps=10)
    before = watcher["deviation"].mean()
    watcher.watch(30, filmed(ROOM, 0))
    watcher.watch(1, ROOM)
    assert watcher.most < 0.001 and watcher["deviation"].mean() == pytest.approx(before, rel=0.2)


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (9, 7), (47, 49), (301, 3)])
def test_any_size_gives_the_same_planes_twice(size):
    frames = np.random.default_rng(0).integers(0, 256, (6, 3, *size), np.uint8).repeat(8, axis=0)
    one, other = Background(size, 5), Background(size, 5)
    for frame in frames:
        assert (one.observe(frame) == other.observe(frame)).all()
    assert one.image().shape == (*size, 3)


def test_a_damaged_state_is_refused():
    with pytest.raises(UserError, match="damaged"):
        Background((8, 8), state={"image": np.zeros((3, 8, 8)), "deviation": np.zeros((4, 4))})
