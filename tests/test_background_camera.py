"""The background under a camera that moves, and the warning for one that cannot be followed."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from stage import HEIGHT, WIDTH, moved, room, with_person
from watching import ROOM, WIDE, Watcher, filmed_at, settled, state_of, travelling

from neurobgs.frontend.background.canvas import warp
from neurobgs.frontend.background.trouble import MOVING_CAMERA
from neurobgs.frontend.operations import new_tally

MOVES = {
    "slow pan": lambda t: filmed_at(3 * t),
    "fast pan": lambda t: filmed_at(90 * t, 6 * t),
    "zoom in": lambda t: filmed_at(zoom=1.15**t),
    "zoom out": lambda t: filmed_at(zoom=1.8 / 1.15**t),
    "shake": lambda t: filmed_at(6 * np.sin(37 * t), 5 * np.sin(53 * t), np.sin(29 * t)),
}


@pytest.mark.parametrize("move", MOVES)
def test_follows(move):
    watcher = settled(MOVES[move](0))
    watcher.watch(0.4, MOVES[move])
    watcher.watch(3.6, lambda t: MOVES[move](0.4 + t))
    assert watcher.most < 0.01
    picture, person = with_person(MOVES[move](4), 60)
    changed = watcher.watch(0, picture)
    assert changed[person].mean() > 0.95 and changed[~person].mean() < 0.005
    assert watcher.background.trouble is None


def test_what_comes_into_view_is_unknown_and_what_comes_back_is_known():
    watcher = settled(filmed_at())
    watcher.watch(6, lambda t: filmed_at(50 * t))
    assert watcher["unknown"][5:-5, -4].all() and not watcher["unknown"][8:-8, :-20].any()
    watcher.watch(6, lambda t: filmed_at(300 - 50 * t))
    assert watcher.most < 0.01 and not watcher["unknown"][8:-8].any()
    picture, person = with_person(filmed_at(), 20)
    assert watcher.watch(0, picture)[person].mean() > 0.95


def test_the_view_is_opencvs_warp_of_the_canvas():
    picture = np.dstack([WIDE.clip(0, 255), np.full(WIDE.shape[:2], 9)]).astype(np.uint8)
    pose = np.array([[1.1, 0.05, 30.3], [-0.04, 1.05, 20.6], [1e-4, -1e-4, 1]])
    view, flags = np.empty((HEIGHT, WIDTH), np.uint32), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warp(picture.view(np.uint32)[..., 0], pose, view, new_tally())
    expected = cv2.warpPerspective(picture.astype(np.float32), pose, (WIDTH, HEIGHT), flags=flags)
    errors = view.view(np.uint8).reshape(expected.shape) - expected
    assert np.abs(errors).max() < 5 and errors.std() < 0.6 and abs(errors.mean()) < 0.15


def test_long_shake_does_not_blur_the_background():
    watcher = settled(filmed_at(), fps=5)
    watcher.watch(40, MOVES["shake"])
    watcher.watch(3, filmed_at())
    detail = [cv2.Laplacian(p, -1).std() for p in (watcher.background.image() * 1.0, filmed_at())]
    assert 0.95 < detail[0] / detail[1] < 1.25


def test_a_stored_background_serves_a_pan():
    def walking(t):
        return with_person(filmed_at(20 * t), 30 + 25 * t)

    frames = [walking(time / 5) for time in range(20)]
    watcher = Watcher(state=state_of(lambda time: frames[time][0], [mask for _, mask in frames]))
    for seconds in (0, 3):
        changed = watcher.watch(seconds, lambda t: walking(t)[0])
        person = walking(max(seconds - 1 / 25, 0))[1]
        assert changed[person].mean() > 0.9 and changed[~person].mean() < 0.01
    assert watcher.background.trouble is None


def traffic(t):
    picture = ROOM.copy()
    for lane in range(3):
        cars = np.roll(room(lane + 5) * 0.6, round((30 + 15 * lane) * t), axis=1)
        picture[25 + 30 * lane : 50 + 30 * lane] = cars[:25]
    return picture


def lorry(t):
    columns = min(round(40 * t), 130)
    return np.concatenate([room(7)[:, WIDTH - columns :] * 0.6, ROOM[:, columns:]], axis=1)


def river(t):
    return np.concatenate([ROOM[:35], moved(ROOM, 12 * t)[35:]])


@pytest.mark.parametrize("scene", [traffic, lorry, river])
def test_a_fixed_camera_is_neither_dragged_nor_reported(scene):
    watcher = settled()
    changed = watcher.watch(4, scene)
    assert not (changed[:, 135:] if scene is lorry else changed[:22]).any()
    assert watcher.background.trouble is None


@pytest.mark.parametrize("learnt", [False, True])
def test_a_travelling_camera_is_reported_unless_the_model_has_learnt_one(learnt):
    watcher = Watcher(moving_camera=learnt)
    watcher.watch(7, travelling)
    assert watcher.background.trouble == (None if learnt else MOVING_CAMERA)


def test_a_white_sky_that_comes_into_view_in_more_light_stays_white():
    def panned(pan, gain):
        picture = filmed_at(pan) * gain
        picture[:25] = 1000
        return picture

    watcher = settled(panned(0, 1))
    watcher.watch(3, lambda t: panned(40 * t, 1 + min(t, 1) / 4))
    watcher.watch(1, lambda t: panned(120, 1.25 - t / 4))
    assert watcher.most < 0.005


WATCH_SCENES = """
import zlib, numpy as np
from neurobgs.datasets.scenes.scene import Scene
from neurobgs.frontend import retina
from neurobgs.frontend.host import Host
from neurobgs.model import Preprocessing
total = 0
for seed, traits in enumerate(["pan ghost", "zoom clouds", "shake infrared", "huge rain", "fog"]):
    scene = Scene(np.random.default_rng(seed), (97, 131), 40, traits.split())
    host = Host(Preprocessing(retina.PLANES, 240), fps=10)
    for time in range(40):
        total = zlib.crc32(host.planes(scene.frame(time)[0]), total)
    for array in host.snapshot().values():
        total = zlib.crc32(np.ascontiguousarray(array), total)
print(total)
"""


def test_nothing_depends_on_what_fresh_memory_held():
    def checksum(fill):  # glibc fills each new block according to this.
        environment = os.environ | {"MALLOC_PERTURB_": fill}
        return subprocess.check_output([sys.executable, "-c", WATCH_SCENES], env=environment)

    assert checksum("1") == checksum("130")
