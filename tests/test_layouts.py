import numpy as np
import pytest
from footage import palette_image, save, scene, write_cdnet, write_images, write_video

from neurobgs import UserError
from neurobgs.datasets.clip import IGNORE
from neurobgs.datasets.sources import open_source
from neurobgs.datasets.splits import training_frames

FRAMES, MASKS = scene(20)
WHITE = [mask * 255 for mask in MASKS]


def test_cdnet_is_found_at_every_level_with_only_its_real_labels(tmp_path):
    masks = [*WHITE[:5], np.full_like(WHITE[0], 85), *WHITE[6:8]]
    for name in ("shadow/bus", "shadow/cubicle", "thermal/park"):
        video = write_cdnet(tmp_path / "dataset" / name, FRAMES[:8], masks, scored=(3, 7))
    save(video / "ROI.bmp", np.tile(np.arange(64) < 60, (48, 1)))
    clips = open_source(tmp_path)
    assert [clip.subfolder.as_posix() for clip in clips] == [
        f"{clip.category}/{clip.name}" for clip in clips
    ]
    assert [clip.name for clip in open_source(tmp_path / "dataset/shadow")] == ["bus", "cubicle"]
    (park,) = open_source(video)
    assert (len(clips), park.category, park.labelled) == (3, "thermal", (2, 3, 4, 6))
    assert np.array_equal(park.label(2), np.where(np.arange(64) < 60, MASKS[2], IGNORE))
    (video / "temporalROI.txt").write_text("7")
    with pytest.raises(UserError, match=r"temporalROI\.txt must hold"):
        assert open_source(video)[0].labelled


def test_davis_reads_both_editions_and_their_split(tmp_path):
    ids = MASKS[0] * 2
    ids[0] = 255
    for name in ("bear", "dog"):
        write_images(tmp_path / "JPEGImages/480p" / name, FRAMES[:1], "{:05d}.jpg")
    two_channels = np.dstack([WHITE[0], np.full_like(ids, 255)])
    save(tmp_path / "Annotations/480p/bear/00000.png", two_channels)
    save(tmp_path / "Annotations/480p/dog/00000.png", palette_image(ids, np.ndindex(4, 8, 8)))
    lists = tmp_path / "ImageSets/480p"
    lists.mkdir(parents=True)
    for part, name in (("train", "bear"), ("val", "dog")):
        line = f"/JPEGImages/480p/{name}/00000.jpg /Annotations/480p/{name}/00000.png \n"
        (lists / f"{part}.txt").write_text(line)
    bear, dog = open_source(tmp_path)
    assert np.array_equal(bear.label(0), MASKS[0])
    assert np.array_equal(dog.label(0), np.where(ids == 255, IGNORE, MASKS[0]))
    assert training_frames([bear, dog]) == [(0,), ()]
    assert open_source(tmp_path / "JPEGImages/480p/dog")[0].labelled == (0,)


def test_camvid_knows_its_parts_and_its_stills(tmp_path):
    ids = np.resize(np.arange(12, dtype=np.uint8), (48, 64))
    for part, step in (("train", 30), ("val", 2)):
        for place in range(3):
            save(tmp_path / part / f"0016E5_{place * step:05d}.png", FRAMES[place])
            save(tmp_path / f"{part}annot" / f"0016E5_{place * step:05d}.png", ids)
    train, val = open_source(tmp_path)
    assert (train.continuous, val.continuous) == (False, True)
    assert val.label(0)[0, :12].tolist() == [0] * 8 + [1, 1, 1, IGNORE]
    assert training_frames([train, val]) == [(0, 1, 2), ()]
    assert len(training_frames(open_source(tmp_path / "val"))[0]) == 2


def test_apolloscape_is_cropped_and_split_by_record(tmp_path):
    ids = np.full((2710, 3384), 17, np.uint8)
    ids[1420, 892:898], ids[2379, 2491] = [33, 168, 0, 1, 255, 41], 40
    road = tmp_path / "road02_seg"
    for record in range(10):
        inner = f"Record{record:03d}/Camera 5/170927_0{record}_Camera_5"
        save(road / f"ColorImage/{inner}.jpg", ids if record == 0 else ids[:50, :50])
        save(road / f"Label/{inner}_bin.png", ids if record == 0 else ids[:50, :50])
    clips = open_source(tmp_path)
    label = clips[0].label(0)
    assert next(clips[0].frames()).image.shape == (960, 1600, 3)
    assert (label[0, :6].tolist(), label[-1, -1]) == ([1, 1, IGNORE, IGNORE, IGNORE, 0], 1)
    assert [clip.part for clip in clips] == ["train"] * 7 + ["val"] + ["test"] * 2
    assert training_frames(open_source(road)) == [(0,)] * 7 + [()] * 3
    assert [clip.name for clip in open_source(road / "ColorImage/Record003")] == [clips[3].name]


def test_a_folder_of_recordings_takes_a_folder_of_labels_for_each(tmp_path):
    (tmp_path / "videos").mkdir()
    for name in ("door", "yard"):
        write_video(tmp_path / "videos" / f"{name}.mp4", FRAMES[:4])
    write_images(tmp_path / "labels/yard", WHITE[1:3], first=1)
    clips = open_source(tmp_path / "videos", tmp_path / "labels")
    assert training_frames(clips) == [(), (1, 2)]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    for name in "ab":
        write_cdnet(root / name, FRAMES, WHITE, scored=(11, 20))
    return open_source(root)


def test_splits_take_their_share_of_the_labelled_frames(clips):
    assert training_frames(clips, "all")[0] == tuple(range(10, 20))
    assert training_frames(clips, "temporal:70%")[0] == tuple(range(10, 17))
    assert len(training_frames(clips, "random:4")[0]) == 4
    default = training_frames(clips)[1]
    assert len(default) == 7 and set(default) < set(range(10, 20))
    assert [default] == training_frames(clips[1:], "random:70%")
    assert [default] != training_frames(clips[1:], "random:70%", 1)


def test_a_file_lists_frames_or_whole_clips(clips, tmp_path):
    path = tmp_path / "split.txt"
    path.write_text("\ufeff# mine\r\na/in000011.jpg\r\n\r\na\\13\r\nb\r\n", encoding="utf-8")
    assert training_frames(clips, str(path)) == [(10, 12), tuple(range(10, 20))]
    for line, message in (("12", "several clips"), ("a/3", "no labelled frame")):
        path.write_text(line)
        with pytest.raises(UserError, match=f"line 1: .*{message}"):
            training_frames(clips, str(path))
    path.write_text("")
    with pytest.raises(UserError, match="lists no frames"):
        training_frames(clips, str(path))


@pytest.mark.parametrize("split", ["random:0", "random:120%", "half", "official"])
def test_a_wrong_split_is_refused(clips, split):
    with pytest.raises(UserError, match="split"):
        training_frames(clips, split)


def test_the_torch_dataset_holds_each_side_of_the_split(tmp_path):
    from torch.utils.data import DataLoader

    from neurobgs.datasets.pytorch import LabelledFrames

    labels = write_images(tmp_path / "labels", WHITE[:10])
    folder = write_images(tmp_path / "frames", FRAMES)
    for source, error in ((folder, 0), (write_video(tmp_path / "a.mp4", FRAMES, crf=10), 5)):
        assert len(LabelledFrames(source, labels)) == 10
        rest = LabelledFrames(source, labels, train=False, split="temporal:70%")
        images, masks = next(iter(DataLoader(rest, batch_size=8)))
        assert np.array_equal(masks, MASKS[7:10])
        bgr = images.numpy().transpose(0, 2, 3, 1)[..., ::-1].astype(int)
        assert np.abs(bgr - FRAMES[7:10]).mean() <= error


@pytest.mark.parametrize(
    ("folder", "frames", "labelled"),
    [
        ("cdnet/baseline", [1700, 1099], [1231, 800]),
        ("cdnet/cameraJitter", [101], [101]),
        ("cdnet/dynamicBackground", [590, 101], [200, 101]),
        ("cdnet/PTZ", [315], [200]),
        ("davis2016", [50, 40, 60, 49, 40], [50, 40, 60, 49, 40]),
        ("davis2017", [2, 2], [2, 2]),
        ("sbi2015", [460, 258], [460, 258]),
        ("camvid", [367, 101], [367, 101]),
    ],
)
def test_real_benchmarks_load(data, folder, frames, labelled):
    found = open_source(data / folder)
    assert [len(clip.footage.names) for clip in found] == frames
    assert [len(clip.labelled) for clip in found] == labelled
    for clip in found:
        assert (clip.label(clip.labelled[len(clip.labelled) // 2]) == 0).mean() > 0.4
