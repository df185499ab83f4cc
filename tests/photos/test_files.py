"""Formats, and folders as cameras and people leave them."""

import gc
import shutil

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from fusjax.bos.dots import read_dots
from fusjax.errors import InputError
from fusjax.io.folders import list_photographs
from fusjax.io.photographs import read_photograph


def write(scene, folder, names=None, lights=None):
    images = scene.photographs(lights)
    names = names or [f"IMG_{101 + i:04d}.dng" for i in range(len(images))]
    for name, image in zip(names, images, strict=True):
        scene.save(folder / name, image)
    return [folder / name for name in names]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def listed(folder):
    paths, notes = list_photographs(folder)
    return [path.name for path in paths], notes


def to_srgb(light):
    light = np.clip(light, 0, 1)
    return np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)


@pytest.mark.parametrize("margins", [(0, 0), (1, 0), (2, 3), (3, 5)])
@pytest.mark.parametrize("pattern", [(0, 1, 1, 2), (2, 1, 1, 0), (1, 0, 2, 1), (1, 2, 0, 1)])
def test_green_sites_for_every_bayer_order_and_margin(scene, tmp_path, pattern, margins):
    top, left = margins
    visible = np.tile(np.reshape(pattern, (2, 2)), (20, 24))
    electrons = np.pad(100.0 * visible + 100, [(top, 4 - top), (left, 6 - left)], mode="wrap")
    area = (50829, "H", 4, (top, left, top + 40, left + 48))
    scene.save(tmp_path / "a.dng", electrons, pattern, tags=[area])
    photograph = read_photograph(tmp_path / "a.dng")
    gc.collect()
    green = np.indices(photograph.pixels.shape).sum(axis=0) % 2 == photograph.green
    assert np.all(photograph.pixels[green] - photograph.black == 600)
    assert photograph.white == 15488


@pytest.mark.parametrize("pattern", [(0, 1, 1, 2), (1, 0, 2, 1)])
def test_a_plain_dng_is_read_as_libraw_reads_it(scene, tmp_path, pattern):
    scene.save(tmp_path / "a.dng", np.arange(41 * 48.0).reshape(41, 48), pattern)
    shutil.copy(tmp_path / "a.dng", tmp_path / "a.nef")
    mapped, decoded = (read_photograph(tmp_path / name) for name in ("a.dng", "a.nef"))
    assert not mapped.pixels.flags.writeable
    np.testing.assert_equal(vars(mapped), vars(decoded))


def test_the_orientation_tag_is_ignored(scene, tmp_path):
    electrons = np.arange(40 * 48.0).reshape(40, 48)
    scene.save(tmp_path / "a.dng", electrons, tags=[(274, "H", 1, 6)])
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.uint8(electrons / 8)).save(tmp_path / "a.jpg", exif=exif)
    for name in ("a.dng", "a.jpg"):
        pixels = read_photograph(tmp_path / name).pixels
        assert pixels.shape == (40, 48)
        assert pixels[-1, 0] > pixels[0, -1]


def test_a_real_raw_file(shared):
    photograph = read_photograph(shared / "data/photos/colorchart.dng")
    assert photograph.pixels.shape == (1156, 1734)
    assert (photograph.black, photograph.white, photograph.green) == (2056, 15000, 1)


def colour(values):
    return np.stack([values // 2, values, values // 3], axis=-1)


def write_linear_dng(path, light):
    tags = [(50706, "B", 4, (1, 4, 0, 0))]
    pixels = colour(np.uint16(light * 65535))
    layout = {"photometric": "linear_raw", "planarconfig": "contig"}
    tifffile.imwrite(path, pixels, extratags=tags, metadata=None, **layout)


WRITERS = {
    "8.JPG": lambda p, x: (
        Image.fromarray(np.uint8(255 * to_srgb(x) + 0.5)).convert("RGB").save(p, quality=95)
    ),
    "8.png": lambda p, x: Image.fromarray(colour(np.uint8(255 * to_srgb(x) + 0.5))).save(p),
    "8 linear.tif": lambda p, x: tifffile.imwrite(p, np.uint8(255 * x + 0.5)),
    "16 linear.PNG": lambda p, x: p.write_bytes(
        imagecodecs.png_encode(colour(np.uint16(4095 * x)))
    ),
    "16 srgb.tiff": lambda p, x: tifffile.imwrite(
        p, colour(np.uint16(65535 * to_srgb(x))), compression="lzw"
    ),
    "16 planar.TIF": lambda p, x: tifffile.imwrite(
        p, np.uint16([x, x, x] * np.array(65535)), photometric="rgb", planarconfig="separate"
    ),
    "float.tif": lambda p, x: tifffile.imwrite(p, np.float32(x)),
    "linear.DNG": write_linear_dng,
}


@pytest.mark.parametrize("white", [False, True])
@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_linear_light(scene, tmp_path, ending, white):
    scene = scene.but(shifts=1, patch=36.4, electrons=600.0, white=white)
    for i, image in enumerate(scene.photographs(green=None)):
        WRITERS[ending](tmp_path / f"{i}_{ending}", np.clip(image / 1200, 0, 1))
    dots = read_dots(tmp_path, scene.rig)
    assert dots.valid.all()
    assert np.quantile(scene.errors(dots), 0.98) < (3.5 if white else 2)
    assert dots.off[0, 8, 0].real == pytest.approx(0.98 / 36, rel=0.05)


def test_the_tone_curve_can_be_stated(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8), 32768, np.uint16))
    assert read_photograph(tmp_path / "a.tif").pixels[0, 0] == 32768
    assert read_photograph(tmp_path / "a.tif", srgb=True).pixels[0, 0] == pytest.approx(
        0.214, abs=1e-3
    )


def test_an_oversized_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fusjax.io.photographs.MAX_PIXELS", 50)
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 8), np.uint16))
    with pytest.raises(InputError, match="over the limit"):
        read_photograph(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "names",
    [
        ["8.nef", "9.NEF", "10.nef", "11.nef"],
        ["IMG_9998.CR2", "IMG_9999.CR2", "IMG_0001.CR2", "img_0002.cr2"],
        ["DCIM/100CANON/IMG_9999.CR3", "DCIM/101CANON/IMG_0001.CR3"],
        ["photos/run 2 (9).arw", "photos/run 2 (10).arw"],
    ],
)
def test_capture_order(tmp_path, names):
    touch(tmp_path, *names, "rig.yaml", "Thumbs.db", ".DS_Store", "._8.nef", "old/1.nef")
    assert listed(tmp_path) == ([name.split("/")[-1] for name in names], [])


def test_raw_files_stand_for_their_jpeg_twins(tmp_path):
    touch(tmp_path, "IMG_7.JPG", "IMG_8.JPG", "IMG_8.CR2", "img_9.jpg", "IMG_9.CR2", "setup.png")
    names, notes = listed(tmp_path)
    assert names == ["IMG_8.CR2", "IMG_9.CR2"]
    assert [note.split()[0] for note in notes] == ["IMG_7.JPG", "setup.png"]


def test_a_gap_in_the_numbers_is_named(tmp_path):
    touch(tmp_path, "IMG_9998.CR2", "IMG_0001.CR2", "IMG_0003.CR2")
    assert [note.split()[0] for note in listed(tmp_path)[1]] == ["IMG_9999.CR2", "IMG_0002.CR2"]


def test_an_untidy_folder_gives_the_tidy_result(scene, tmp_path):
    tidy = read_dots(write(scene, tmp_path / "tidy")[0].parent, scene.rig)
    folder = tmp_path / "Jörg, שלום [2]"
    names = [
        "é 7.DNG",
        "é 3.dng",
        "é 12.Dng",
        "é 9.dng",
        "é 1.dng",
        "é 10.dng",
        "é 2.dng",
        "é 8.dng",
    ]
    paths = write(scene, folder, names)
    shutil.copy(paths[3], folder / "é 9 copy.dng")
    scene.save(folder / "lens cap.dng", np.random.default_rng(0).normal(0, 3, scene.size))
    scene.save(folder / "white.dng", scene.but(dot=0).photographs()[0])
    scene.save(folder / "zoomed.dng", scene.but(patch=33.0).photographs()[0])
    scene.save(folder / "small.dng", scene.but(size=(200, 300)).photographs()[0])
    touch(folder, "empty.dng", "._é 1.dng", "notes.txt")
    dots = read_dots(folder, scene.rig)
    for name in ("copy", "lens cap", "white", "zoomed", "small", "empty"):
        assert sum(f"{name}.dng" in note for note in dots.notes) == 1
    assert (dots.photographs, dots.shifts) == (8, 4)
    assert abs(len(dots.on) - len(tidy.on)) < 10
    assert scene.errors(dots).max() < 2


@pytest.mark.parametrize("zeros", [False, True])
def test_a_truncated_file_is_named_and_the_rest_used(scene, tmp_path, zeros):
    damaged = write(scene, tmp_path, lights=scene.lights(2))[7]
    content = damaged.read_bytes()
    damaged.write_bytes(content[: len(content) // 2].ljust(zeros * len(content), b"\0"))
    dots = read_dots(tmp_path, scene.rig)
    assert damaged.name in dots.notes[0]
    assert dots.shifts == 4
    assert dots.valid.all()
    assert scene.errors(dots).max() < 2


def test_losing_every_on_shot_is_not_silence(scene, tmp_path):
    for path in write(scene, tmp_path, lights=scene.lights(2))[1::2]:
        path.write_bytes(b"")
    with pytest.raises(InputError, match=r"all alike.*IMG_0102"):
        read_dots(tmp_path, scene.rig)


def test_measurements_set_aside_on_disk_give_the_same_dots(scene, tmp_path, monkeypatch):
    write(scene, tmp_path)
    held = read_dots(tmp_path, scene.rig)
    monkeypatch.setattr("fusjax.bos.survey.MEMORY", 0)
    np.testing.assert_array_equal(read_dots(tmp_path, scene.rig).on, held.on)


def test_folders_that_make_no_map(scene, tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        read_dots(tmp_path / "absent", scene.rig)
    with pytest.raises(InputError, match="holds no photographs"):
        read_dots(tmp_path, scene.rig)
    write(scene.but(dot=0), tmp_path)
    with pytest.raises(InputError, match=r"IMG_01\d\d.dng: No dot grid"):
        read_dots(tmp_path, scene.rig)
