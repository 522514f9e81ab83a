import itertools

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tv

from datamodules.errors import UserError
from datamodules.views import batch, colour, draws, geometry
from datamodules.views.dino import MultiCropViews
from datamodules.views.pirl import JigsawViews, RotationViews
from datamodules.views.plain import AugmentedViews, PlainViews

JITTER = (0.4, 0.4, 0.4, 0.2)
NO_JITTER = (0, 0, 0, 0)
ORIENTATIONS = torch.tensor(list(itertools.product(range(2), range(2), range(4))))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(count, side):
    shape = (count, side, side, 3)
    return torch.randint(256, shape, dtype=torch.uint8, generator=seeded()).permute(0, 3, 1, 2)


def copies(count, side):
    return noise(1, side).expand(count, -1, -1, -1).contiguous(memory_format=torch.channels_last)


def palette(count):
    """Noise, and every colour in which channels tie or are at an end of their range."""
    images = (noise(count, 16) / 255).contiguous()
    levels = torch.tensor([0, 0.25, 0.5, 1])
    images.flatten(2)[:, :, :64] = torch.cartesian_prod(levels, levels, levels).T
    return images


def oriented(image, horizontal, vertical, turns):
    image = tv.horizontal_flip(image) if horizontal else image
    image = tv.vertical_flip(image) if vertical else image
    return tv.rotate(image, 90 * turns)


def assert_matches(actual, expected, tolerance=2e-5):
    torch.testing.assert_close(actual, torch.stack(list(expected)), atol=tolerance, rtol=0)


def multi_crop(size=32, **changes):
    settings = {"local_crops": 4, "global_scale": (0.4, 1), "local_scale": (0.05, 0.4)}
    return MultiCropViews(size=size, local_size=size * 3 // 7, **settings | changes)


RANDOM_VIEWS = {
    "augmented": lambda size: AugmentedViews(size=size, scale=(0.3, 1), jitter=JITTER),
    "jigsaw": lambda size: JigsawViews(size=size, jitter=JITTER),
    "rotation": lambda size: RotationViews(size=size, jitter=JITTER),
    "multi_crop": multi_crop,
}
VIEWS = RANDOM_VIEWS | {"plain": lambda size: PlainViews(size=size)}


@pytest.mark.parametrize(("side", "size"), [(400, 224), (256, 96), (48, 32), (48, 64), (48, 7)])
@pytest.mark.parametrize("each", [1, 4])
def test_resized_crop_matches_torchvision(side, size, each):
    edge_cases = [[0, 0, side, side], [side - 1, side - 1, 1, 1], [side - 9, 0, 9, side]]
    drawn = draws.Boxes((0.05, 1))(len(ORIENTATIONS) - len(edge_cases), side, seeded())
    boxes = torch.cat([torch.tensor(edge_cases), drawn])
    images = noise(len(boxes) // each, side)
    expected = (
        oriented(
            tv.resized_crop(images[row // each] / 255, *box, [size, size]),
            *ORIENTATIONS[row].tolist(),
        )
        for row, box in enumerate(boxes.tolist())
    )
    assert_matches(geometry.resized_crop(images, boxes, size, ORIENTATIONS), expected, 1e-4)


@pytest.mark.parametrize("each", [1, 4])
def test_windows_flips_and_turns_match_torchvision(each):
    images = noise(len(ORIENTATIONS) // each, 20)
    corners = draws.corners(len(ORIENTATIONS), 9, seeded())
    expected = (
        oriented(tv.crop(images[row // each], *corners[row].tolist(), 11, 11), *orientation)
        for row, orientation in enumerate(ORIENTATIONS.tolist())
    )
    assert_matches(geometry.cut(images, corners, 11, ORIENTATIONS), expected, 0)


@pytest.mark.parametrize(
    ("column", "adjust", "values"),
    [
        (0, tv.adjust_brightness, [0, 0.6, 1, 1.4]),
        (1, tv.adjust_contrast, [0, 0.6, 1, 1.4]),
        (2, tv.adjust_saturation, [0, 0.6, 1, 1.4]),
        (3, tv.adjust_hue, [-0.5, -0.33, -0.1, 0, 0.02, 0.2, 0.5]),
    ],
)
def test_each_colour_change_matches_torchvision(column, adjust, values):
    images = palette(len(values))
    factors = torch.tensor([1.0, 1, 1, 0]).repeat(len(values), 1)
    factors[:, column] = torch.tensor(values)
    assert_matches(colour.jitter_(images.clone(), factors), map(adjust, images, values))


def test_jitter_applies_brightness_contrast_saturation_then_hue():
    images, factors = palette(16), draws.Jitter((0.8, 0.8, 0.8, 0.5))(16, seeded())
    expected = images
    steps = (tv.adjust_brightness, tv.adjust_contrast, tv.adjust_saturation, tv.adjust_hue)
    for adjust, values in zip(steps, factors.T.tolist(), strict=True):
        expected = list(map(adjust, expected, values))
    assert_matches(colour.jitter_(images.clone(), factors), expected)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (colour.grey_, lambda image: tv.rgb_to_grayscale(image, 3)),
        (colour.solarise_, lambda image: tv.solarize(image, 0.5)),
    ],
    ids=["grey", "solarise"],
)
def test_grey_and_solarise_match_torchvision_on_the_chosen_images(ours, theirs):
    images = palette(2)
    actual = ours(images.clone(), torch.tensor([True, False]))
    assert_matches(actual, [theirs(images[0]), images[1]])


@pytest.mark.parametrize("radius", [1, 6, 15])
def test_blur_matches_torchvision(radius):
    images, sigmas = palette(4), [0.1, 0.7, 2.0]
    blurred = (
        tv.gaussian_blur(image, 2 * radius + 1, sigma)
        for image, sigma in zip(images[1:], sigmas, strict=True)
    )
    actual = geometry.blur(images.clone(), torch.tensor([0, *sigmas]), radius)
    assert_matches(actual, [images[0], *blurred])


@pytest.mark.parametrize(("side", "size"), [(400, 224), (48, 32), (48, 64), (32, 32)])
def test_plain_views_are_within_one_level_of_an_exact_resize(side, size):
    images = noise(2, side)
    expected = tv.resize(images / 255, [size, size], antialias=True)
    assert_matches(PlainViews(size=size)(images, None)["inputs"], expected, 1.01 / 255)


def test_boxes_are_distributed_as_torchvision_draws_them():
    torch.manual_seed(0)
    crop, image = v2.RandomResizedCrop(8, scale=(0.4, 1)), torch.empty(3, 100, 100)
    drawn = (crop.make_params([image]) for _ in range(2000))
    theirs = torch.tensor([[box[k] for k in ("top", "left", "height", "width")] for box in drawn])
    ours = draws.Boxes((0.4, 1))(20_000, 100, seeded())
    assert ours.min() == 0
    assert (ours[:, :2] + ours[:, 2:]).max() == 100
    for statistic in (torch.mean, torch.std):
        assert_matches(statistic(ours.float(), 0), statistic(theirs.float(), 0), 1)


def test_jitter_draws_fill_their_ranges_at_their_probability():
    factors = draws.Jitter((0.4, 1.5, 0.2, 0.1), probability=0.8)(20_000, seeded())
    assert factors.amin(0).tolist() == pytest.approx([0.6, 0, 0.8, -0.1], abs=0.01)
    assert factors.amax(0).tolist() == pytest.approx([1.4, 2.5, 1.2, 0.1], abs=0.01)
    assert (factors[:, 3] != 0).float().mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    ("name", "side", "size", "shapes"),
    [
        ("plain", 256, 224, {"inputs": (1, 224)}),
        ("augmented", 400, 224, {"inputs": (1, 224)}),
        ("jigsaw", 400, 224, {"inputs": (1, 224), "transformed": (9, 64)}),
        ("jigsaw", 48, 32, {"inputs": (1, 32), "transformed": (9, 9)}),
        ("rotation", 256, 224, {"inputs": (1, 224), "transformed": (1, 224)}),
        ("multi_crop", 256, 224, {"global": (2, 224), "local": (4, 96)}),
        ("multi_crop", 48, 32, {"global": (2, 32), "local": (4, 13)}),
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_views_have_the_promised_shape_layout_and_range(name, side, size, shapes, count):
    images = torch.cat([torch.full_like(noise(1, side), 255), noise(1, side)])
    views = VIEWS[name](size)(images[:count], seeded())
    assert {key: view.shape for key, view in views.items()} == {
        key: (count * each, 3, length, length) for key, (each, length) in shapes.items()
    }
    for view in views.values():
        assert view.dtype == torch.float32
        assert view.is_contiguous(memory_format=torch.channels_last)
        assert 0 <= view.min() <= view.max() <= 1


@pytest.mark.parametrize("name", VIEWS)
def test_views_depend_only_on_the_images_and_the_generator(name, monkeypatch):
    views, images = VIEWS[name](32), noise(5, 32)
    global_state = torch.get_rng_state()
    expected = views(images, seeded())
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(views(images, seeded()), expected, atol=0, rtol=0)
    torch.testing.assert_close(views(images.contiguous(), seeded()), expected, atol=0.02, rtol=0)
    monkeypatch.setattr(batch, "CPU_CHUNK_PIXELS", 2 * 32 * 32)
    torch.testing.assert_close(views(images, seeded()), expected)
    assert torch.equal(images, noise(5, 32))
    assert torch.equal(torch.get_rng_state(), global_state)


@pytest.mark.parametrize("name", RANDOM_VIEWS)
def test_every_image_and_call_gets_its_own_draw(name):
    views, images, generator = VIEWS[name](32), copies(6, 48), seeded()
    first, second = views(images, generator), views(images, generator)
    for key in first:
        pictures = torch.cat([first[key], second[key]])
        assert len(pictures.unique(dim=0)) == len(pictures)


def test_every_tile_gets_its_own_jitter():
    images = torch.tensor([150, 100, 80], dtype=torch.uint8).view(1, 3, 1, 1).repeat(2, 1, 48, 48)
    tiles = JigsawViews(size=32, jitter=JITTER)(images, seeded())["transformed"]
    assert len(tiles[:, :, 0, 0].unique(dim=0)) == 18


def ramps(count, side):
    """Images whose red is the row, green the column and blue the image's number."""
    image, row, column = torch.meshgrid(*map(torch.arange, (count, side, side)), indexing="ij")
    return torch.stack([row, column, image], 3).byte().permute(0, 3, 1, 2)


def directions(pictures):
    """The distinct ways in which `ramps` lie in `pictures`."""
    corners = pictures[:, :2, [-1, 0], [0, -1]] - pictures[:, :2, :1, 0]
    return (corners * 255).round().sign().unique(dim=0)


def test_tiles_come_from_their_cells_in_grid_order_with_their_own_shifts_and_flips():
    views = JigsawViews(size=224, jitter=NO_JITTER)(ramps(16, 255), seeded())
    row, column, image = (views["transformed"] * 255).round().amin((2, 3)).T.view(3, 16, 9)
    assert (image == torch.arange(16)[:, None]).all()
    for shift in (row - torch.arange(9) // 3 * 85, column - torch.arange(9) % 3 * 85):
        assert (shift.min(), shift.max()) == (0, 21)
        assert (shift.std(1) > 0).all()
    assert len(directions(views["inputs"])) == 4
    assert len(directions(views["transformed"][:18])) == 4


def test_only_the_transformed_rotation_view_is_turned():
    views = RotationViews(size=32, jitter=NO_JITTER)(ramps(40, 43), seeded())
    upright = ramps(1, 32) / 255
    turned = torch.cat([upright.rot90(turns, (2, 3)) for turns in range(4)])
    assert torch.equal(directions(views["inputs"]), directions(upright))
    assert torch.equal(directions(views["transformed"]), directions(turned))


def test_augmented_views_take_all_eight_orientations():
    views = AugmentedViews(size=32, scale=(0.3, 1), jitter=NO_JITTER)
    assert len(directions(views(ramps(64, 48), seeded())["inputs"])) == 8


def test_crops_are_grouped_by_view_and_not_by_image():
    images = torch.tensor([0, 0, 64], dtype=torch.uint8).view(3, 1, 1, 1).repeat(1, 3, 48, 48)
    views = multi_crop()(images, seeded())
    assert (views["global"].mean((1, 2, 3)) > 0.1).tolist() == [False, False, True] * 2
    assert (views["local"].mean((1, 2, 3)) > 0.1).tolist() == [False, False, True] * 4


def test_crops_are_greyed_blurred_and_solarised_at_the_reference_rates(monkeypatch):
    seen = []

    def record(images, parameter, *_):
        seen.append(parameter)
        return images

    monkeypatch.setattr(batch, "CPU_CHUNK_PIXELS", 10**9)
    for module, name in ((colour, "grey_"), (geometry, "blur"), (colour, "solarise_")):
        monkeypatch.setattr(module, name, record)
    multi_crop(7, local_crops=1)(noise(4000, 8), seeded())
    grey, blur, solarise, local_grey, local_blur = (p.view(4000, -1) for p in seen)
    rates = (torch.cat([grey, local_grey, blur, local_blur, solarise], 1) > 0).float().mean(0)
    assert rates.tolist() == pytest.approx([0.2, 0.2, 0.2, 1, 0.1, 0.5, 0, 0.2], abs=0.025)
    sigmas = blur[:, 0] * 224 / 7
    assert [sigmas.min(), sigmas.max()] == pytest.approx([0.1, 2], abs=0.01)


def test_multi_crop_can_do_without_local_crops():
    assert multi_crop(local_crops=0)(noise(2, 48), seeded())["local"].shape == (0, 3, 13, 13)


@pytest.mark.parametrize("name", VIEWS)
def test_an_accelerator_gets_one_set_of_operations_and_is_never_read_back(name):
    class Count(TorchDispatchMode):
        operations = 0

        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            self.operations += 1
            return operation(*args, **(kwargs or {}))

    counts = set()
    for count in (2, 64):
        # A meta tensor has no values, so anything that would wait for a GPU raises.
        images = noise(count, 48).to("meta")
        with Count() as counter:
            assert all(view.is_meta for view in VIEWS[name](224)(images, seeded()).values())
        counts.add(counter.operations)
    assert len(counts) == 1


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", VIEWS)
def test_a_gpu_makes_the_same_views_as_the_cpu(name):
    views, images = VIEWS[name](224), noise(8, 400)
    device = torch.accelerator.current_accelerator()
    with torch.autocast(device.type):
        actual = views(images.to(device), seeded())
    # The resizes differ by up to one level, which jitter then amplifies.
    expected = views(images, seeded())
    torch.testing.assert_close(actual, expected, atol=0.04, rtol=0, check_device=False)


@pytest.mark.parametrize(
    ("scale", "jitter", "named"),
    [
        ((1, 0.5), JITTER, "scale"),
        ((0, 1), JITTER, "scale"),
        ((0.5, 2), JITTER, "scale"),
        ((0.5,), JITTER, "scale"),
        ((0.5, 1), (0.4, 0.4, 0.4), "jitter"),
        ((0.5, 1), (-0.1, 0.4, 0.4, 0.1), "jitter"),
        ((0.5, 1), (0.4, 0.4, 0.4, 0.6), "jitter"),
    ],
)
def test_impossible_settings_are_refused(scale, jitter, named):
    with pytest.raises(UserError, match=named):
        AugmentedViews(size=32, scale=scale, jitter=jitter)


def test_a_negative_number_of_local_crops_is_refused():
    with pytest.raises(UserError, match="local_crops"):
        multi_crop(local_crops=-1)
