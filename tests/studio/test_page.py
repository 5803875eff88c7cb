"""Drives the studio's page in Chromium."""

import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from studio.studio_helpers import (
    pause_conversions,
    run_studio_process,
    run_studio_thread,
    write_ramp_video,
)
from support import read_video, save_image, wait_until, write_video

from rmvit.benchmark.input_clips import SAMPLE_VIDEO_PATH
from rmvit.studio import workspace
from rmvit.studio.preview import PreviewRenderer

CHROMIUM = shutil.which("chromium")
FACE, WALL = (0.45, 0.25), (0.8, 0.05)  # (x, y) in the sample, as fractions of its size
expect.set_options(timeout=90_000)


@pytest.fixture
def studio():
    with run_studio_thread() as studio:
        yield studio


@pytest.fixture(scope="module")
def browser(tmp_path_factory, sample_frames):
    if not CHROMIUM:
        pytest.skip("needs chromium")
    camera_video = write_video(
        tmp_path_factory.mktemp("camera") / "a.mjpeg",
        sample_frames[:5],
        codec="mjpeg",
        pix_fmt="yuvj420p",
        qmax=3,
    )
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera_video}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*flags, "--deny-permission-prompts"]
        )


@pytest.fixture
def page(browser, studio):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.on(
            "request",
            lambda request: request.url.startswith(studio.url) or errors.append(request.url),
        )
        page.goto(studio.url)
        expect(page.locator("[name=blur] + output")).to_have_text("1.2")
        yield page
        assert not errors


def read_pixel(page, position, canvas="#after"):
    script = """(canvas, [x, y]) => [...canvas.getContext("2d")
        .getImageData(x * canvas.width, y * canvas.height, 1, 1).data]"""
    return np.array(page.locator(canvas).evaluate(script, list(position)))


def wait_for_pixel(page, position, rgba, canvas="#after"):
    wait_until(lambda: abs(read_pixel(page, position, canvas) - rgba).max() < 12)


def test_camera_preview_and_overlay(page, studio):
    page.context.grant_permissions(["camera"])
    page.get_by_label("Blur", exact=True).focus()
    page.keyboard.press("ArrowRight")  # selects the color background
    page.get_by_role("button", name="Start camera").press("Enter")
    wait_for_pixel(page, WALL, (0, 255, 0, 255))
    assert abs(read_pixel(page, FACE) - read_pixel(page, FACE, "#before")).max() < 40
    expect(page.locator("#camera-status")).to_have_text(re.compile(r"\d+ FPS · \d+ ms latency"))
    overlay = page.context.new_page()
    overlay.goto(f"{studio.url}/overlay")
    wait_until(lambda: read_pixel(overlay, FACE, "canvas")[3] > 250)
    assert (
        Image.open(io.BytesIO(overlay.screenshot(omit_background=True))).getpixel((850, 30))[3] < 12
    )
    page.get_by_label("Matte").check()
    wait_for_pixel(page, FACE, (255,) * 4)
    page.get_by_role("button", name="Stop camera").click()
    wait_for_pixel(overlay, FACE, (0,) * 4, "canvas")


def test_denied_camera_permission_shows_error(page):
    page.get_by_role("button", name="Start camera").click()
    expect(page.get_by_role("alert")).to_contain_text("The camera is blocked")


def upload_file(page, name, data, selector="#input"):
    page.locator(selector).set_input_files({"name": name, "mimeType": "", "buffer": data})


def test_file_upload_preview_conversion_and_download(page):
    name = "<img src=x onerror=alert(1)>.mp4"
    page.get_by_label("File", exact=True).check()
    upload_file(page, name, b"junk")
    expect(page.get_by_role("alert")).to_contain_text(f"{name} is damaged")
    upload_file(page, name, SAMPLE_VIDEO_PATH.read_bytes())
    expect(page.locator("#name")).to_have_text(name)
    page.get_by_label("Image", exact=True).check()
    upload_file(
        page,
        "red.png",
        save_image("red.png", np.full((9, 9, 3), (255, 0, 0), "u1")).read_bytes(),
        "#background-file",
    )
    page.get_by_label("Frame to preview").press("End")
    expect(page.locator("#timestamp")).to_have_text("1.96 s")
    wait_for_pixel(page, WALL, (255, 0, 0, 255))
    page.get_by_label("Transparent").check()
    wait_for_pixel(page, WALL, (0,) * 4)
    page.get_by_label("Format").select_option("webm")
    page.get_by_role("button", name="Convert").click()
    with page.expect_download(timeout=90_000) as download:
        page.locator("#download").click(timeout=90_000)
    download.value.save_as("out.webm")
    frames = read_video("out.webm", "rgba").frames
    assert len(frames) == 50 and frames[0][24, 384, 3] < 12 and frames[0][120, 216, 3] > 245


def test_cancel_stops_conversion_and_deletes_output(page, studio):
    page.get_by_label("File", exact=True).check()
    upload_file(
        page, "long.mp4", write_video("in.mp4", [np.zeros((48, 64, 3), "u1")] * 5000).read_bytes()
    )
    page.get_by_role("button", name="Convert").click()
    expect(page.locator("#conversion-status")).to_contain_text("frames")
    page.keyboard.press("Enter")  # Cancel has the focus
    expect(page.get_by_role("button", name="Convert")).to_be_enabled()
    expect(page.locator("#download")).to_be_hidden()
    wait_until(lambda: len(studio.list_files()) == 1)


def open_video(page, name="a.mp4", frame_count=10):
    page.get_by_label("File", exact=True).check()
    upload_file(page, name, write_ramp_video(name, frame_count).read_bytes())
    expect(page.locator("#name")).to_have_text(name)


def drop_file(page, selector, path):
    script = """(element, [name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        element.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.locator(selector).evaluate(script, [path.name, list(path.read_bytes())])


def download_video(page):
    with page.expect_download(timeout=90_000) as download:
        page.locator("#download").click(timeout=90_000)
    download.value.save_as(download.value.suggested_filename)
    return read_video(download.value.suggested_filename)


def navigate_away_and_back(page):
    page.goto(f"{page.url}overlay")
    page.go_back(wait_until="commit")


@pytest.mark.parametrize("navigate", [lambda page: page.reload(), navigate_away_and_back])
def test_navigation_restores_file_settings_progress_and_download(page, monkeypatch, navigate):
    resume_event = pause_conversions(monkeypatch)
    open_video(page)
    page.get_by_role("radio", name="Colour").check()
    page.locator("[name=color]").fill("#0000ff")
    page.get_by_label("Choke").fill("10")
    page.get_by_label("Despill").select_option("off")
    page.get_by_label("Format").select_option("webm")
    page.get_by_label("Frame to preview").fill("0.2")
    wait_for_pixel(page, WALL, (40, 40, 40, 255), "#before")
    page.locator("#convert").click()
    expect(page.locator("#progress")).to_be_visible()
    for visible_selector in ("#cancel", "#download"):
        navigate(page)
        expect(page.locator(visible_selector)).to_be_visible()
        expect(page.locator("#name")).to_have_text("a.mp4")
        expect(page.locator("#timestamp")).to_have_text("0.20 s")
        for label, value in {"Choke": "10", "Despill": "off", "Format": "webm"}.items():
            expect(page.get_by_label(label)).to_have_value(value)
        wait_for_pixel(page, WALL, (0, 0, 255, 255))
        resume_event.set()
    assert len(download_video(page).frames) == 10
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.get_by_role("alert")).to_have_text("")


def test_input_before_the_connection_opens_is_kept(page):
    # The mock has no server until `connect_to_server` is called.
    routes = []
    page.route_web_socket("**/session?*", lambda route: routes.append(route))
    page.reload()
    page.get_by_label("Transparent").check()
    drop_file(page, "#viewport", write_video("a.mp4"))
    routes[0].connect_to_server()
    expect(page.locator("#name")).to_have_text("a.mp4")
    expect(page.get_by_label("Transparent")).to_be_checked()
    expect(page.locator("#compare")).to_be_visible()


def test_new_tab_is_independent_until_the_first_closes(page, studio):
    open_video(page)

    def read_name_in_new_tab():
        with page.context.new_page() as tab:
            tab.goto(studio.url)
            expect(tab.locator("[name=blur] + output")).to_have_text("1.2")
            return tab.locator("#name").text_content()

    assert read_name_in_new_tab() == ""
    page.close()
    assert wait_until(read_name_in_new_tab) == "a.mp4"


def test_dropped_backgrounds_replace_each_other_while_the_camera_runs(page):
    page.context.grant_permissions(["camera"])
    page.get_by_role("button", name="Start camera").click()
    for color in [(255, 0, 0), (0, 0, 255), (0, 255, 0)] * 2:
        path = save_image("a.png", np.full((9, 9, 3), color, "u1"))
        drop_file(page, "#background-picker legend", path)
        wait_for_pixel(page, WALL, (*color, 255))
    expect(page.get_by_role("button", name="Stop camera")).to_be_visible()
    expect(page.locator("#name")).to_have_text("")


def test_download_is_marked_stale_and_survives_cancellation(page, monkeypatch):
    open_video(page)
    page.locator("#convert").click()
    expect(page.locator("#download")).to_be_focused()
    for change_value, values in [
        (page.get_by_label("Feather").fill, ("2", "0")),
        (page.get_by_label("Format").select_option, ("gif", "mp4")),
    ]:
        change_value(values[0])
        expect(page.get_by_text("Out of date")).to_be_visible()
        change_value(values[1])
        expect(page.get_by_text("Out of date")).to_be_hidden()
    pause_conversions(monkeypatch)
    page.get_by_label("Format").select_option("webm")
    page.locator("#convert").click()
    page.locator("#cancel").click()
    expect(page.get_by_text("Out of date")).to_be_visible()
    assert download_video(page).codec == "h264"


def test_file_dropped_during_conversion_is_queued(page, monkeypatch):
    resume_event = pause_conversions(monkeypatch)
    open_video(page)
    page.locator("#convert").click()
    expect(page.locator("#cancel")).to_be_visible()
    drop_file(page, "#viewport", write_ramp_video("b.mp4", 3))
    expect(page.locator("#upload-status")).to_contain_text("Queued: b.mp4")
    resume_event.set()
    expect(page.locator("#name")).to_have_text("b.mp4")
    assert len(download_video(page).frames) == 10
    page.locator("#convert").click()
    expect(page.locator("#download")).to_have_text("Download b-cut.mp4")
    assert len(download_video(page).frames) == 3


@pytest.mark.parametrize("selector", ["#input", "#background-file"])
def test_convert_is_disabled_during_upload(page, selector):
    open_video(page)
    routes = []
    page.route("**/sessions/**", lambda route: routes.append(route))
    upload_file(page, "b.mp4", Path("a.mp4").read_bytes(), selector)
    expect(page.locator("#convert")).to_be_disabled()
    wait_until(lambda: page.title() and routes)[0].continue_()  # a call dispatches pending events
    expect(page.locator("#convert")).to_be_enabled()


@pytest.mark.parametrize("expected_format", ["mp4", "gif"])
def test_format_returns_after_transparent_background(page, expected_format):
    open_video(page)
    if expected_format != "mp4":
        page.get_by_label("Format").select_option(expected_format)
    page.get_by_label("Transparent").check()
    expect(page.get_by_label("Format")).to_have_value("mov")
    page.get_by_label("Blur", exact=True).check()
    expect(page.get_by_label("Format")).to_have_value(expected_format)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(
    "arguments", ["-c:v libvpx -b:v 1M -live 1 a.webm", "-f lavfi -i sine=d=4 -c:a flac a.mkv"]
)
def test_slider_reaches_the_last_frame(page, arguments):
    write_ramp_video("in.mp4", 20)
    subprocess.run(f"ffmpeg -v error -i in.mp4 {arguments}".split(), check=True)
    page.get_by_label("File", exact=True).check()
    page.locator("#input").set_input_files(arguments.split()[-1])
    expect(page.get_by_label("Frame to preview")).to_be_visible()  # `press` does not wait
    page.get_by_label("Frame to preview").press("End")
    expect(page.locator("#timestamp")).to_have_text("0.76 s")
    wait_for_pixel(page, WALL, (152, 152, 152, 255), "#before")
    expect(page.get_by_role("alert")).to_have_text("")


def test_preview_shows_background_transparency_if_the_format_keeps_it(page):
    open_video(page)
    page.get_by_label("Choke").fill("10")
    drop_file(page, "#background-picker", save_image("a.png", np.zeros((9, 9, 4), "u1")))
    wait_for_pixel(page, WALL, (0, 0, 0, 255))
    page.get_by_label("Format").select_option("mov")
    wait_for_pixel(page, WALL, (0, 0, 0, 0))


def test_page_recovers_from_unexpected_errors(page, monkeypatch):
    def raise_error(*arguments, **options):
        raise RuntimeError("<b>device lost</b>")

    open_video(page)
    for target, name, start_request in [
        (workspace, "convert", page.locator("#convert").click),
        (PreviewRenderer, "render_file_frame", lambda: page.locator("#time").press("ArrowRight")),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(target, name, raise_error)
            start_request()
            expect(page.get_by_role("alert")).to_contain_text("RuntimeError: <b>device lost</b>")
        start_request()
        expect(page.get_by_role("alert")).to_have_text("")
    assert len(download_video(page).frames) == 10


def test_page_recovers_from_server_restart(browser):
    with browser.new_page() as page:
        with run_studio_process() as studio:
            page.goto(studio.url)
            expect(page.locator("[name=blur] + output")).to_have_text("1.2")
            open_video(page, "long.mp4", 3000)
            page.get_by_label("Choke").fill("3")
            page.locator("#convert").click()
            expect(page.locator("#conversion-status")).to_contain_text("frames")
        expect(page.get_by_role("alert")).to_contain_text("The studio has stopped")
        expect(page.locator("#progress")).to_be_hidden()
        with run_studio_process(studio.port):
            expect(page.get_by_role("alert")).to_contain_text("The studio has restarted")
            expect(page.get_by_label("Choke")).to_have_value("3")
            open_video(page)
            page.locator("#convert").click()
            assert len(download_video(page).frames) == 10


def test_prompts_describe_the_current_state(page):
    expect(page.get_by_text("or drop a video or photo here")).to_be_visible()
    open_video(page)
    page.get_by_label("Image", exact=True).check()
    expect(page.get_by_text("Choose an image or video for the background")).to_be_visible()
    expect(page.locator("#convert")).to_be_disabled()
    expect(page.get_by_text("Preview only")).to_be_hidden()
    page.get_by_label("Matte").check()
    expect(page.get_by_text("Preview only")).to_be_visible()
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("Drop a video or photo here.", exact=True)).to_be_visible()


@pytest.mark.parametrize(("width", "font_size"), [(1280, 32), (800, 24), (360, 32), (320, 16)])
def test_large_text_does_not_overflow(page, width, font_size):
    page.set_viewport_size({"width": width, "height": 720})
    session = page.context.new_cdp_session(page)
    session.send("Page.setFontSizes", {"fontSizes": {"standard": font_size}})
    open_video(page, "long_name_" * 9 + ".mp4")
    expect(page.locator("legend").first).to_have_css("font-size", f"{font_size * 15 / 16:g}px")
    script = """elements => elements.filter(element => element.scrollWidth > element.clientWidth)
        .map(element => element.outerHTML.slice(0, 80))"""
    selector = "html, header, fieldset, .choice, .choice label, .row, .row span, .bar, button"
    assert page.locator(selector).evaluate_all(script) == []
