"""The page in headless Chromium, driven by mouse and keyboard."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from fractions import Fraction

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from review_clips import BIT_COUNT, CELL_SIZE, CLIP, OCCLUDED_INDICES, get_corners, write_video

import tftrack
from tftrack.io.marks import read_marks
from tftrack.pipeline.incremental import IncrementalTrack
from tftrack.regions import box_to_polygon
from tftrack.review.routes import create_review_routes
from tftrack.review.server import ReviewServer
from tftrack.review.video_session import ReviewOptions, open_video_session

TIMEOUT = 60  # Seconds.
FIT_MARGIN = 12  # CSS pixels around the frame.
CARD_BOX = (40, 72, 48, 36)  # In frame 0.
UP_TO_DATE = "The track is up to date"
# Records, whenever the overlay changes, its frame index, the bits in the image's cells, and the first polygon.
RECORD_RENDERS = """(cells) => {
    const overlay = document.getElementById("overlay"), context = document.getElementById("image").getContext("2d");
    window.renders = [];
    new MutationObserver(() => renders.push([
        Number(overlay.dataset.frame),
        cells.map(([x, y]) => context.getImageData(x, y, 1, 1).data[0] > 127),
        overlay.querySelector("polygon")?.getAttribute("points"),
    ])).observe(overlay, { attributes: true });
}"""


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    expect.set_options(timeout=1000 * TIMEOUT)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails the test after a script error, a blocked resource or a request to another host."""
    problems = []
    with browser.new_context(viewport={"width": 1366, "height": 680}) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
        page.on("request", lambda each: re.match(r"data:|http://127\.0\.0\.1:", each.url) or problems.append(each.url))
        yield page
    assert problems == []


@pytest.fixture
def open_review(page):
    """A function that serves a video in this process, opens the page, and returns the session."""
    with ExitStack() as stack:

        def open_review(video):
            session = stack.enter_context(open_video_session(video, None, ReviewOptions()))
            open_page(page, stack.enter_context(ReviewServer(create_review_routes(session))).url)
            return session

        yield open_review


@contextmanager
def start_command(module, *arguments, **options):
    command = [sys.executable, "-m", f"tftrack.cli.{module}", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def open_page(page, url, frame_index=0):
    page.goto(url)
    wait_for_frame(page, frame_index)


def wait_for_frame(page, index):
    expect(page.locator("#overlay")).to_have_attribute("data-frame", str(index))


def seek_frame(page, index):
    page.locator("#frame-index").fill(str(index))
    page.keyboard.press("Enter")
    wait_for_frame(page, index)


def convert_to_page(page, points, pixel_aspect_ratio=1):
    """Maps frame pixels to page pixels, for a frame that fits the stage."""
    stage = page.locator("#stage").bounding_box()
    stage_size, frame_size = np.array([stage["width"], stage["height"]]), np.array([CLIP.width, CLIP.height])
    pixel_size = np.array([pixel_aspect_ratio, 1])
    scale = pixel_size * min((stage_size - 2 * FIT_MARGIN) / (frame_size * pixel_size))
    return (np.asarray(points) - frame_size / 2) * scale + stage_size / 2 + (stage["x"], stage["y"])


def drag_pointer(page, start, end, button="left"):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end, steps=2)
    page.mouse.up(button=button)


@contextmanager
def wait_for_edit(page):
    with page.expect_response(lambda response: response.request.method == "POST") as pending:
        yield
    pending.value.finished()
    page.evaluate("new Promise(requestAnimationFrame)")


def drag_in_frame(page, start, end, pixel_aspect_ratio=1):
    with wait_for_edit(page):
        drag_pointer(page, *convert_to_page(page, [start, end], pixel_aspect_ratio))


def draw_box(page, box, pixel_aspect_ratio=1):
    drag_in_frame(page, *box_to_polygon(box)[::2], pixel_aspect_ratio)


def click_corners(page, corners):
    page.keyboard.press("c")
    page.keyboard.down("Shift")
    with wait_for_edit(page):
        for corner in convert_to_page(page, corners):
            page.mouse.click(*corner)
    page.keyboard.up("Shift")


def press_edit_key(page, key):
    with wait_for_edit(page):
        page.keyboard.press(key)


def rename_target(page, name):
    page.get_by_label("Target name").last.fill(name)
    press_edit_key(page, "Enter")


def find_rotation_handle(page):
    """Queries and measures in one script, because each render replaces the overlay's elements."""
    box = page.evaluate("document.querySelector('[data-part=rotation]').getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def read_saved_polygon(video):
    return np.reshape(read_marks(video.with_name("clip.boxes.csv"))[-1].region, (4, 2))


def write_first_mark(video):
    video.with_name("clip.boxes.csv").write_text("card,0," + ",".join(map(str, CARD_BOX)))


def test_page_draws_moves_resizes_and_rotates_box(page, open_review, video):
    open_review(video)
    draw_box(page, (100, 60, 80, 40))
    assert read_saved_polygon(video) == pytest.approx(box_to_polygon((100, 60, 80, 40)), abs=0.4)
    drag_in_frame(page, (120, 80), (130, 90))
    drag_in_frame(page, (190, 110), (210, 130))
    resized = read_saved_polygon(video)
    assert resized == pytest.approx(box_to_polygon((110, 70, 100, 60)), abs=0.8)
    with wait_for_edit(page):
        drag_pointer(page, find_rotation_handle(page), convert_to_page(page, (260, 100)))
    assert read_saved_polygon(video) == pytest.approx(np.array([[190, 50], [190, 150], [130, 150], [130, 50]]), abs=1.5)
    drag_in_frame(page, (190, 100), (200, 120))  # The top side, which now faces right.
    assert read_saved_polygon(video) == pytest.approx(np.array([[200, 50], [200, 150], [130, 150], [130, 50]]), abs=1.5)
    press_edit_key(page, "Control+z")
    press_edit_key(page, "Control+z")
    assert (read_saved_polygon(video) == resized).all()


def test_page_sets_and_drags_four_corners(page, open_review, video):
    open_review(video)
    click_corners(page, [[100, 50], [200, 150], [200, 50], [100, 150]])
    expect(page.get_by_role("alert")).to_contain_text("crossed or concave")
    corners = np.array([[100, 50], [200, 60], [190, 150], [90, 120]])
    click_corners(page, corners)
    expect(page.get_by_role("alert")).to_be_hidden()
    drag_in_frame(page, corners[2], (220, 160))
    corners[2] = 220, 160
    assert read_saved_polygon(video) == pytest.approx(corners, abs=0.8)


def test_page_zooms_at_pointer_and_pans(page, open_review, video):
    open_review(video)
    anchor = convert_to_page(page, (200, 100)).round()
    page.mouse.move(*anchor)
    for _ in range(6):
        page.mouse.wheel(0, -120)
    fit_scale = np.diff(convert_to_page(page, [(0, 0), (1, 1)]), axis=0).mean()
    scale = fit_scale * np.exp(6 * 120 / 400)
    expect(page.locator("#zoom-fit")).to_have_text(f"{round(100 * scale)}%")
    drag_pointer(page, anchor, anchor - 100, "right")
    with wait_for_edit(page):
        drag_pointer(page, anchor - 100, anchor - 100 + 4 * scale)
    assert read_saved_polygon(video) == pytest.approx(box_to_polygon((200, 100, 4, 4)), abs=0.3)


def test_page_displays_non_square_pixels(page, open_review, tmp_path):
    open_review(video := write_video(tmp_path / "clip.mp4", Fraction(3, 2)))
    draw_box(page, CARD_BOX, pixel_aspect_ratio=1.5)
    assert read_saved_polygon(video) == pytest.approx(box_to_polygon(CARD_BOX), abs=0.5)


def test_page_keeps_polygon_in_step_with_image(page, open_review, video):
    write_first_mark(video)
    open_review(video)
    expect(page.locator("#tracking-status")).to_have_text(UP_TO_DATE)
    stage, timeline = (page.locator(name).bounding_box() for name in ("#stage", "#timeline"))
    origin = np.array([stage["x"], stage["y"]])
    cells = convert_to_page(page, [((bit + 0.5) * CELL_SIZE, CELL_SIZE / 2) for bit in range(BIT_COUNT)]) - origin
    page.evaluate(RECORD_RENDERS, cells.tolist())
    page.keyboard.press("Space")
    wait_for_frame(page, 59)
    expect(page.locator("#play")).to_have_text("Play")
    for key, index in (("ArrowLeft", 58), ("Shift+ArrowLeft", 48), ("ArrowLeft", 47), ("ArrowRight", 48)):
        page.keyboard.press(key)
        wait_for_frame(page, index)
    right, y = timeline["x"] + timeline["width"], timeline["y"] + 30
    drag_pointer(page, (right - 50, y), (timeline["x"], y))
    wait_for_frame(page, 0)

    expected = [results[0].polygon for results in tftrack.track(video, CARD_BOX)]
    renders = page.evaluate("renders")
    assert {index for index, _, _ in renders} == set(range(len(CLIP)))
    frame_origin, unit = convert_to_page(page, [(0, 0), (1, 1)])
    for index, bits, points in renders:
        assert sum(bit << position for position, bit in enumerate(bits)) == index
        corners = np.array(re.split("[ ,]", points), float).reshape(4, 2) + origin
        assert (corners - frame_origin) / (unit - frame_origin) == pytest.approx(expected[index], abs=0.1)


def test_timeline_zooms_at_pointer(page, open_review, video):
    open_review(video)
    timeline = page.locator("#timeline").bounding_box()
    right, y = timeline["x"] + timeline["width"] - 2, timeline["y"] + 30
    page.mouse.move(right, y)
    for _ in range(5):
        page.mouse.wheel(0, -120)
    drag_pointer(page, (right, y), (timeline["x"], y))
    wait_for_frame(page, 40)  # The timeline shows at least 20 frames.


def test_page_cancels_and_continues_tracking(page, open_review, video, monkeypatch):
    resumed, track_pending = threading.Event(), IncrementalTrack.track_pending

    def track_with_pause(track):
        for step_index, _ in enumerate(track_pending(track)):
            assert step_index != 14 or resumed.wait(TIMEOUT)
            yield

    monkeypatch.setattr(IncrementalTrack, "track_pending", track_with_pause)
    open_review(video)
    draw_box(page, CARD_BOX)
    page.keyboard.press("t")
    expect(page.locator("#tracking-status")).to_have_text("Tracking: 25%")
    press_edit_key(page, "t")
    resumed.set()
    expect(page.locator("#tracking-status")).to_have_text("Canceled at 25%")
    page.locator("#track").click()
    expect(page.locator("#tracking-status")).to_have_text(UP_TO_DATE)


def test_page_reports_corrupt_video(page, open_review, video):
    data = bytearray(video.read_bytes())
    middle = len(data) // 3
    data[middle : middle + 4000] = bytes(4000)
    video.write_bytes(data)
    write_first_mark(video)
    open_review(video)
    expect(page.locator("#tracking-status")).to_contain_text("Tracking failed: ")
    expect(page.locator("#tracking-status")).to_contain_text("is corrupt")
    seek_frame(page, 1)
    expect(page.locator("#overlay polygon")).to_have_count(1)


def test_review_command_saves_edits_from_which_track_command_reproduces_export(page, video):
    name = '<img src=x onerror="alert(1)">,=1'
    with start_command("review", video, "--nobrowser", "--set=window_influence=0.3") as process:
        open_page(page, process.stdout.readline())
        draw_box(page, CARD_BOX)
        rename_target(page, name)
        page.keyboard.press("t")
        expect(page.locator("#tracking-status")).to_have_text(UP_TO_DATE)
        expect(page.locator("#suspects li").first).to_contain_text(f"{name}lost")
        expect(page.locator("#overlay text")).to_have_text(f"{name}: marked")
        page.keyboard.press("s")
        wait_for_frame(page, OCCLUDED_INDICES[0])
        press_edit_key(page, "a")
        seek_frame(page, 45)
        click_corners(page, get_corners(45))
        seek_frame(page, 50)
        press_edit_key(page, "e")
        press_edit_key(page, "Control+z")
        seek_frame(page, 55)
        press_edit_key(page, "e")
        expect(page.locator("#no-suspects")).to_have_text("None found.")
        page.keyboard.press("Shift+M")
        wait_for_frame(page, 45)

        page.keyboard.press("l")
        drag_pointer(page, *convert_to_page(page, [(100, 170), (300, 170)]))
        page.keyboard.type("2 m")
        press_edit_key(page, "Enter")
        page.locator("#open-export").click()
        page.locator("#start-export").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="clip.track.csv").click()
        exported = download.value.path().read_text()
        command = shlex.split(page.locator("#command").text_content())
        page.keyboard.press("Escape")
        assert page.locator("img").count() == 0
        process.kill()
        expect(page.get_by_role("alert")).to_contain_text("Your edits are in clip.boxes.csv")

    with start_command("track", *command[1:]) as process:
        assert process.communicate(timeout=TIMEOUT)[0] == exported
    rows = list(csv.DictReader(exported.splitlines()))
    assert {row["target"] for row in rows} == {name}
    # The correction in frame 45 also recovers the frames between the occlusion and it.
    assert [row["lost"] for row in rows] == ["0"] * 30 + ["1"] * 10 + ["0"] * 15
    assert float(rows[0]["position_x"]) == pytest.approx(0.64, abs=0.01)


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_track_command_without_box_opens_picker(page, video, is_confirmed):
    with start_command("track", video, "--start=50", env=os.environ | {"BROWSER": "echo"}) as process:
        open_page(page, process.stderr.readline().split()[-1], frame_index=50)
        expect(page.locator("#timeline")).to_be_hidden()
        draw_box(page, (100, 100, 60, 40))
        draw_box(page, CARD_BOX)
        rename_target(page, "tree")
        page.locator("#confirm-picker" if is_confirmed else "#cancel-picker").click()
        expect(page.locator("#closed-dialog")).to_contain_text("You can close this tab")
        stdout, stderr = process.communicate(timeout=TIMEOUT)
    if not is_confirmed:
        assert (process.returncode, stdout) == (1, "") and "no box was drawn" in stderr
        return
    rows = list(csv.DictReader(stdout.splitlines()))
    assert [(row["frame"], row["target"]) for row in rows] == [
        (str(i), n) for i in range(50, 60) for n in ("0", "tree")
    ]
    boxes = np.array([text.split(",") for text in re.findall(r"--box=([\d.,]+)", stderr)], float)
    assert boxes == pytest.approx(np.array([(100, 100, 60, 40), CARD_BOX]), abs=0.6)
    assert [float(rows[1][key]) for key in "xywh"] == pytest.approx(boxes[1], abs=0.01)
