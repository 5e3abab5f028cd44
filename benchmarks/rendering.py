"""A training step and a large view, beside the same kernels on one thread.

    python -m benchmarks.rendering SCENE

SCENE is any default reconstruction of 640x480 footage, such as the demo's.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import geosam3d as gs
from geosam3d.core.parallel import parallel_map
from geosam3d.recon.fit.adam import Adam
from geosam3d.recon.fit.loss import Target
from geosam3d.recon.fit.train import train_step
from geosam3d.recon.keyframes import Keyframe
from geosam3d.recon.stereo.depth import MEASURED, DepthMap
from geosam3d.render import rasterize


def report(name: str, work: Callable[[int], object], repeats: int) -> None:
    def milliseconds(_: object = None) -> float:
        times = []
        for turn in range(repeats + 2):
            start = time.perf_counter()
            work(turn)
            times.append(time.perf_counter() - start)
        return 1000 * statistics.median(times[2:])

    # Parallel work inside `parallel_map` runs on the calling thread.
    print(f"{name:<44}{milliseconds():7.1f} ms   one thread {parallel_map(milliseconds, [None])[0]:7.1f} ms")


def with_count(gaussians: gs.Gaussians, count: int) -> gs.Gaussians:
    """The same surfaces from more or fewer Gaussians. Eight times as many are half as wide, so overlap grows."""
    rng, share = np.random.default_rng(0), count / len(gaussians)
    drawn = gaussians[np.linspace(0, len(gaussians) - 1, count).astype(int)]
    offsets = np.einsum("nij,nj->ni", drawn.axes, rng.normal(size=(count, 3)) * drawn.scales) * (share > 1)
    return replace(drawn, means=drawn.means + offsets, log_scales=drawn.log_scales - np.log(share) / 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    scene = gs.Scene.open(parser.parse_args().scene)
    targets = []
    for frame, image in scene.pictures(scene.keyframes[::6]):
        camera = scene.camera(frame)
        depth = rasterize(scene.gaussians, camera).depth + 1e-3
        depth_map = DepthMap(
            camera, depth, np.empty(0), np.full(depth.shape, MEASURED, np.uint8), np.ones(depth.shape, np.uint8)
        )
        targets.append(Target(Keyframe(frame, camera, image, np.empty(0)), depth_map, 640 * 480))
    optimiser = Adam(with_count(scene.gaussians, 80_000))
    report(
        "training step, 80k Gaussians, 640x480",
        lambda turn: train_step(optimiser, [targets[turn % len(targets)]], 1, "cpu"),
        60,
    )
    wide = [
        replace(t.camera, width=1280, height=720, fx=2 * t.camera.fx, fy=2 * t.camera.fy, cx=640, cy=360)
        for t in targets
    ]
    for count in (100_000, 1_000_000):
        many = with_count(scene.gaussians, count)
        report(
            f"view, {count:,} Gaussians, 1280x720", lambda turn, g=many: rasterize(g, wide[turn % len(wide)]).planes, 10
        )


if __name__ == "__main__":
    main()
