import numpy as np
import pytest
from PIL import ExifTags, Image

from datamodules import images
from datamodules.errors import UserError
from datamodules.images import Preparation, open_image

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, 1),
    7: lambda a: a.swapaxes(0, 1)[::-1, ::-1],
    8: lambda a: np.rot90(a, -1),
}


def save(path, pixels, orientation=None, **options):
    if orientation:
        pixels, options["exif"] = STORED[orientation](pixels), Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.ascontiguousarray(pixels)).save(path, quality=98, subsampling=0, **options)
    return path


def ramps(width, height):
    """Red tells a pixel's column and green its row, so a crop shows where it was taken."""
    y, x = np.mgrid[:height, :width] + 0.5
    return np.dstack([255 * x / width, 255 * y / height, np.full_like(x, 200)]).round().astype("u1")


def assert_shows(square, left, top, side, width, height, within=2.5):
    centres = (np.arange(len(square)) + 0.5) / len(square) * side
    assert np.abs(square[..., 0] - 255 * (left + centres) / width).max() < within
    assert np.abs(square[..., 1] - 255 * (top + centres[:, None]) / height).max() < within
    assert square[..., 2].min() > 190


def box_mask(width, height, left, top, right, bottom, value=255):
    mask = np.zeros((height, width), np.uint8)
    mask[top:bottom, left:right] = value
    return mask


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_crops_land_on_the_upright_lesion(tmp_path, suffix, orientation):
    image = save(tmp_path / f"a.{suffix}", ramps(203, 151), orientation)
    mask = save(tmp_path / "m.png", box_mask(203, 151, 130, 30, 170, 50))
    assert_shows(Preparation(32, "mask", 0.25)(image, mask), 120, 10, 60, 203, 151, within=3)
    assert_shows(Preparation(128, "center", 0)(image), 26, 0, 151, 203, 151, within=3.5)
    assert np.abs(np.asarray(open_image(image)).astype(int) - ramps(203, 151)).max() <= 3


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_mask_drawn_on_the_stored_pixels_turns_with_them(tmp_path, suffix, orientation):
    image = save(tmp_path / f"a.{suffix}", ramps(203, 151), orientation)
    mask = save(tmp_path / "m.png", STORED[orientation](box_mask(203, 151, 130, 30, 170, 50)))
    assert_shows(Preparation(32, "mask", 0.25)(image, mask), 120, 10, 60, 203, 151, within=3)


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_mask_with_its_own_orientation_is_turned_by_it(tmp_path, orientation):
    image = save(tmp_path / "a.jpg", ramps(203, 151), orientation)
    mask = save(tmp_path / "m.png", box_mask(203, 151, 130, 30, 170, 50), orientation)
    assert_shows(Preparation(32, "mask", 0.25)(image, mask), 120, 10, 60, 203, 151, within=3)


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("size", [64, 128, 256])
def test_reduced_jpeg_decoding_of_odd_sizes_is_within_a_pixel(tmp_path, size, orientation):
    image = save(tmp_path / "a.jpg", ramps(777, 521), orientation)
    square = Preparation(size, "center", 0)(image)
    assert square.shape == (size, size, 3)
    assert_shows(square, 128, 0, 521, 777, 521, within=2.5 + 255 / size)


@pytest.mark.parametrize(("crop", "across"), [("mask", 100 / 1.2), ("center", 75), ("pad", 30)])
@pytest.mark.parametrize("shape", [(120, 300), (300, 120)])
def test_a_round_lesion_stays_round(tmp_path, crop, across, shape):
    y, x = np.indices(shape)
    disc = np.uint8(255 * (np.hypot(y - shape[0] / 2, x - shape[1] / 2) < 45))
    path = save(tmp_path / "a.png", disc)
    lit = Preparation(100, crop, 0.1)(path, path)[..., 0] > 127
    assert [lit.any(0).sum(), lit.any(1).sum()] == pytest.approx([across] * 2, abs=2)


def test_the_margin_gives_way_to_the_edge_but_the_lesion_is_never_cut(tmp_path):
    image, prepare = save(tmp_path / "a.png", ramps(200, 100)), Preparation(40, "mask", 0.25)
    corner = save(tmp_path / "corner.png", box_mask(200, 100, 160, 60, 200, 100))
    assert_shows(prepare(image, corner), 140, 40, 60, 200, 100)
    long = prepare(image, save(tmp_path / "long.png", box_mask(200, 100, 0, 20, 200, 80)))
    assert long[:8].max() == long[-8:].max() == 0
    assert long[20, [0, -1], 0] == pytest.approx([3, 252], abs=2)


def test_masks_of_any_scale_give_the_same_box(tmp_path):
    image, prepare = save(tmp_path / "a.png", ramps(200, 100)), Preparation(20, "mask", 0)
    ones = box_mask(200, 100, 30, 40, 70, 80, 1)
    soft = np.maximum(ones * 180, box_mask(200, 100, 20, 30, 90, 95, 60))
    masks = [ones, ones * 255, ones > 0, soft, ones * np.uint16(60000), np.dstack([ones] * 3)]
    paths = [save(tmp_path / f"{at}.png", mask) for at, mask in enumerate(masks)]
    Image.fromarray(soft / np.float32(255)).save(tmp_path / "float.tif")
    for path in [*paths, tmp_path / "float.tif"]:
        assert_shows(prepare(image, path), 30, 40, 40, 200, 100)


def test_an_empty_mask_gives_the_centre(tmp_path):
    image = save(tmp_path / "a.png", ramps(200, 100))
    empty = save(tmp_path / "m.png", np.zeros((100, 200), np.uint8))
    assert_shows(Preparation(20, "mask", 0.2)(image, empty), 50, 0, 100, 200, 100)


def test_a_missing_or_misfitting_mask_is_named(tmp_path):
    image, prepare = save(tmp_path / "a.png", ramps(200, 100)), Preparation(20, "mask", 0.2)
    with pytest.raises(UserError, match=r"m\.png is 100 x 50 pixels.*a\.png is 200 x 100"):
        prepare(image, save(tmp_path / "m.png", np.ones((50, 100), np.uint8)))
    with pytest.raises(UserError, match=r"a\.png has no mask"):
        prepare(image)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_cut_short_is_named(tmp_path, suffix, kept):
    path = save(tmp_path / f"cut.{suffix}", ramps(400, 300))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=f"cut.{suffix} cannot be read"):
        Preparation(16, "center", 0)(path)


@pytest.mark.parametrize(
    ("mode", "suffix", "colour", "expected"),
    [
        ("L", "jpg", 90, (90, 90, 90)),
        ("LA", "png", (90, 255), (90, 90, 90)),
        ("RGBA", "png", (200, 100, 50, 255), (200, 100, 50)),
        ("P", "png", (200, 100, 50), (200, 100, 50)),
        ("CMYK", "jpg", (55, 155, 205, 0), (200, 100, 50)),
        ("CMYK", "tif", (55, 155, 205, 0), (200, 100, 50)),
        ("I;16", "png", 90 * 257, (90, 90, 90)),
        ("I;16", "tif", 90 * 257, (90, 90, 90)),
        ("I;16B", "tif", 90 * 257, (90, 90, 90)),
    ],
)
def test_every_kind_of_pixel_is_read_right(tmp_path, mode, suffix, colour, expected):
    Image.new(mode, (90, 70), colour).save(path := tmp_path / f"a.{suffix}")
    assert np.abs(Preparation(16, "center", 0)(path) - np.array(expected)).max() <= 2


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_grey_tiffs_are_turned_upright(tmp_path, compression, orientation):
    grey = ramps(60, 40)[..., :2].mean(axis=2).astype(np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = Image.fromarray(np.ascontiguousarray(STORED[orientation](grey)))
    stored.save(tmp_path / "a.tif", exif=exif, compression=compression)
    assert np.array_equal(np.asarray(open_image(tmp_path / "a.tif"))[..., 0], grey)


def test_an_image_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(UserError, match="over the limit"):
        open_image(save(tmp_path / "a.png", ramps(20, 10)))


def test_the_square_around_a_long_image_stays_within_the_limit(tmp_path, monkeypatch):
    path, pad = save(tmp_path / "long.png", ramps(2000, 100)), Preparation(64, "pad", 0)
    whole = pad(path).astype(int)
    monkeypatch.setattr(images, "MAX_PIXELS", 500**2)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 600**2)  # Pillow then refuses a 2000 px square
    assert np.abs(pad(path) - whole).max() <= 3


def test_full_resolution_photographs_match_a_plain_decode_and_crop(real_data):
    for path in sorted((real_data / "full_resolution").glob("*.jpg")):
        mask = path.with_name(f"{path.stem}_segmentation.png")
        with Image.open(mask) as drawn, Image.open(path) as whole:
            left, top, right, bottom = drawn.getbbox()
            side = max(right - left, bottom - top)
            x, y = (
                np.clip((low + high - side) / 2, 0, room) if room >= 0 else room / 2
                for low, high, room in [
                    (left, right, whole.width - side),
                    (top, bottom, whole.height - side),
                ]
            )
            cut = whole.crop((round(x), round(y), round(x) + side, round(y) + side))
        expected = np.asarray(cut.resize((96, 96), reducing_gap=3), int)
        assert np.abs(Preparation(96, "mask", 0)(path, mask) - expected).mean() < 1.5, path.name
