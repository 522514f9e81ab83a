import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SERVE = """
import pathlib, sys
from lesionlab.campaign.server import serve
serve(pathlib.Path(sys.argv[1]), host="127.0.0.1", port=0, name=sys.argv[2] or None)
"""
# Makes round 2, then stays busy, as a run that is scoring does. There is no round 3.
NEXT_ROUND = """
import pathlib, time, pandas
from lesionlab.campaign.store import Campaign
campaign = Campaign(pathlib.Path("campaign"))
if campaign.rounds() == 1:
    campaign.ask(2, pandas.read_csv("round.csv"))
    for _ in range(600):
        if campaign.waiting(2):
            time.sleep(0.1)
"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(has_touch=True) as context:
        page = context.new_page()
        errors, addresses = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
        yield page
        assert not errors
        assert all(address.startswith("http://127.0.0.1:") for address in addresses)


@pytest.fixture
def serve(campaign, page, enrol_files):
    """Start a server in a process of its own, and open its link."""
    servers = []

    def start(name):
        server = subprocess.Popen(
            [sys.executable, "-c", SERVE, campaign.folder, name],
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
            stdout=subprocess.PIPE,
            text=True,
        )
        servers.append(server)
        page.goto(server.stdout.readline().split()[-1])
        return server

    yield start
    for server in servers:
        server.kill()
        server.communicate()


def ready(page, position):
    expect(page.locator("#title")).to_contain_text(f"Lesion {position} of")
    expect(page.get_by_role("button", name="Benign").last).to_be_enabled()


def label(page, position, key, wording):
    ready(page, position)
    page.keyboard.press(key)
    expect(page.locator(".saved:visible")).to_have_text(f"Saved: lesion {position}, {wording}")


def test_two_rounds_with_the_server_killed_in_between(page, serve, campaign, rows, tmp_path):
    rows.loc[["b", "d", "e"]].to_csv(tmp_path / "round.csv")
    campaign.remember_command([sys.executable, "-c", NEXT_ROUND], tmp_path)
    server = serve("")
    page.get_by_label("Who is labelling?").fill("<b>first</b>")
    page.keyboard.press("Enter")
    expect(page.locator("#who")).to_have_text("<b>first</b>")
    label(page, 1, "b", "benign")
    page.keyboard.press("z")
    expect(page.locator(".saved:visible")).to_have_text("Saved: lesion 1, open")
    label(page, 1, "m", "melanoma")
    label(page, 2, "b", "benign")
    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    page.keyboard.press("z")
    expect(page.locator(".saved:visible")).to_have_text("Not saved")

    serve("second")
    expect(page.locator("#outcome")).to_have_text("Round 1 is complete")
    page.get_by_role("button", name="Start round 2").click()
    label(page, 1, "o", "another diagnosis")
    label(page, 2, "u", "unsure")
    ready(page, 3)
    page.get_by_role("button", name="Unusable image").tap()
    page.get_by_role("button", name="Start round 3").click()
    expect(page.locator("#advice")).to_contain_text("ended with no new round")
    page.get_by_label("Round", exact=True).select_option("1")
    page.get_by_role("button", name="2 · Benign").click()
    label(page, 2, "m", "melanoma")

    assert campaign.history()[["round", "answer", "who"]].to_numpy().tolist() == [
        *([1, answer, "<b>first</b>"] for answer in ("benign", "", "melanoma", "benign")),
        *([2, answer, "second"] for answer in ("other", "unsure", "unusable")),
        [1, "melanoma", "second"],
    ]
    assert campaign.answers(rows)["label"].dropna().to_dict() == {"a1": 1, "a2": 1, "c": 1}


def test_keys_cannot_label_an_image_that_has_not_been_seen(page, serve, campaign):
    held = []
    page.route(f"**/{campaign.queries()[1].query}/0", lambda route: held.append(route))
    serve("tester")
    ready(page, 1)
    page.keyboard.down("m")
    expect(page.locator("#title")).to_have_text("Lesion 2 of 2")
    while not held:
        page.keyboard.press("b")
    page.keyboard.press("b")
    held[0].continue_()
    ready(page, 2)
    page.keyboard.down("m")  # The key is still down, so this is a repeat.
    label(page, 2, "u", "unsure")
    assert campaign.history()["answer"].tolist() == ["melanoma", "unsure"]


def test_a_photograph_is_upright_and_zooms_by_wheel_and_by_pinch(page, serve, rows, enrol_files):
    exif = Image.Exif()
    exif[0x0112] = 6  # Stored on its side.
    for shade, path in enumerate(rows["path"]):
        Image.new("RGB", (3000, 2000), 40 * shade).save(path, "JPEG", exif=exif)
    enrol_files()
    serve("tester")
    ready(page, 1)
    picture = page.locator("#picture")
    assert picture.evaluate("image => [image.naturalWidth, image.naturalHeight]") == [2000, 3000]
    fitted, scale = picture.bounding_box(), page.locator("#scale")
    whole = scale.inner_text()
    assert fitted["height"] == pytest.approx(page.locator("#stage").bounding_box()["height"], abs=1)

    page.mouse.move(490, 400)
    page.mouse.wheel(0, -800)
    expect(scale).not_to_have_text(whole)
    zoomed = picture.bounding_box()
    page.mouse.down()
    page.mouse.move(450, 370)
    page.mouse.up()
    moved = picture.bounding_box()
    assert (moved["x"], moved["y"]) == pytest.approx((zoomed["x"] - 40, zoomed["y"] - 30), abs=1)

    page.keyboard.press("f")
    touch = page.context.new_cdp_session(page)
    for kind, places in (("touchStart", (440, 540)), ("touchMove", (390, 590)), ("touchEnd", ())):
        points = [{"x": x, "y": 400} for x in places]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert picture.bounding_box()["height"] == pytest.approx(2 * fitted["height"], abs=1)
