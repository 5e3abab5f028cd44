"""What the app adds to a click, beside `Scene.segment` alone, and how the page copes with a large splat.

python -m benchmarks.app SCENE                  # a scene of the demo clip; it is copied first
python -m benchmarks.app SCENE --gaussians 3e6  # also 3M and 300k Gaussians, which is slow without a graphics card

The click is timed in Chromium, from the release of the button to the frame that shows the outline on the video.
The 3D view is left out of that, since WebGL in software would measure the machine and not the app.
A large splat is the scene's own, repeated with jitter, and sent in its place: it times the page and not the index.
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from playwright.sync_api import Page, expect

import geosam3d as gs
from geosam3d.app.viewer import write_for_display
from geosam3d.app.workspace import DISPLAY_BYTES
from tests.app_helpers import CHAIR, FRAME, new_page, open_browser, place, running_app

# Each differs, so that no answer comes from a cache: the chair, the mug, the table, the book, the can, the bottle.
CLICKS = [CHAIR, (0.55, 0.49), (0.62, 0.6), (0.73, 0.53), (0.75, 0.41), (0.62, 0.37)]
STOPWATCH = """() => { window.shown = new Promise((resolve) => addEventListener("pointerup", ({ timeStamp }) => {
  const check = () => document.querySelector(".mask.active[d^=M]")
    ? resolve(performance.now() - timeStamp) : requestAnimationFrame(check);
  check();
}, { once: true })) }"""


def segment_alone(scene: gs.Scene) -> list[float]:
    camera, milliseconds = scene.camera(FRAME), []
    for x, y in CLICKS:
        start = time.perf_counter()
        scene.segment(gs.Click(FRAME, x * camera.width, y * camera.height))
        milliseconds.append(1000 * (time.perf_counter() - start))
    return milliseconds


def click_in_page(page: Page, address: str) -> list[float]:
    # Playwright's own routing would hold up every request, and be timed as the app's.
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    network.send("Network.setBlockedURLs", {"urls": ["*/splat"]})
    page.goto(address)
    page.get_by_label("Frame", exact=True).fill(str(FRAME))
    page.get_by_role("button", name="Add all").wait_for()
    milliseconds = []
    for point in CLICKS:
        page.wait_for_timeout(1500)  # for thumbnails
        page.evaluate(STOPWATCH)
        page.mouse.click(*place(page.locator(".frame"), *point))
        milliseconds.append(page.evaluate("window.shown"))
        page.keyboard.press("Delete")
        expect(page.locator(".mask")).to_have_count(0)
    network.detach()
    return milliseconds


def large_splat(page: Page, gaussians: gs.Gaussians, count: int, served: Path) -> str:
    rng = np.random.default_rng(0)
    many = gaussians[rng.integers(len(gaussians), size=count)]
    shrink = 0.5 * np.log(count / len(gaussians))
    means = many.means + rng.normal(size=(count, 3)) * np.median(many.scales)
    many = replace(many, means=means, log_scales=many.log_scales - shrink)
    start = time.perf_counter()
    write_for_display(served, many, DISPLAY_BYTES)
    written = time.perf_counter()
    page.route("**/api/scenes/*", lambda route: route.fulfill(json=route.fetch().json() | {"gaussians": count}))
    page.reload()
    page.get_by_role("button", name="Go to frame").first.wait_for(state="attached", timeout=900_000)
    seconds = f"written in {written - start:.1f} s, then drawn after {time.perf_counter() - written:.1f} s"
    return f"{count:,} Gaussians: {served.stat().st_size / 1e6:.0f} MB {seconds}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scene", type=Path)
    parser.add_argument("--gaussians", type=float)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(args.scene, Path(temporary, "scene"), ignore=shutil.ignore_patterns("objects"))
        scene = gs.Scene.open(folder)
        scene.prepare()  # and no more: a scene remembers its answers to the same clicks
        alone = segment_alone(scene)
        with (
            running_app(folder, "--port", 0, "--library", Path(temporary, "library")) as (_, address),
            open_browser() as browser,
            new_page(browser) as page,
        ):
            shown = click_in_page(page, address)
            added = [whole - part for whole, part in zip(shown, alone, strict=True)]
            print(f"{len(scene.gaussians):,} Gaussians, {len(CLICKS)} clicks, in ms")
            for name, values in {"segment alone": alone, "click to outline": shown, "added by the app": added}.items():
                print(f"  {name:<18}median {median(values):5.0f}   worst {max(values):5.0f}")
            for count in [args.gaussians / 10, args.gaussians] if args.gaussians else []:
                (served,) = Path(temporary, "library").glob(".scratch-*/*/")
                print(large_splat(page, scene.gaussians, int(count), served / "splat.ply"), flush=True)


if __name__ == "__main__":
    main()
