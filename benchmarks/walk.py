"""How the work follows the scene, on a generated walk through three rooms that takes five minutes.

python benchmarks/walk.py FOLDER                  # poses for its first one, two and three rooms
python benchmarks/walk.py FOLDER --preset draft   # and the whole walk as a scene, with every eighth frame held out

The walk is ray traced into FOLDER the first time. Memory is the peak of this process and its children together.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from poses import DEMO, error_cm

import geosam3d as gs
from geosam3d.evaluate.meter import Meter
from geosam3d.io.footage import open_footage
from geosam3d.recon.poses import estimate_poses
from geosam3d.synthetic import write_walk
from geosam3d.synthetic.capture import write_video

ROOMS = 3


@contextmanager
def measured() -> Iterator[dict[str, float]]:
    """CPU seconds and gigabytes, once the block has finished."""
    cost, meter, start = {}, Meter(), sum(os.times()[:4])
    with meter.running("all"):
        yield cost
    cost |= {"seconds": sum(os.times()[:4]) - start, "GB": meter.stages["all"]["peak_mb"] / 1000}


def pose_each_length(video: Path, truth: np.ndarray, scratch: Path) -> None:
    estimate_poses(open_footage(DEMO))  # compiles the kernels, once for each installation
    print("| rooms | posed | keyframes | error, cm | CPU seconds | GB |\n| --- | --- | --- | --- | --- | --- |")
    for rooms in range(1, ROOMS + 1):
        whole = open_footage(video)
        frames = (pixels for _, pixels in whole.read(range(len(whole) * rooms // ROOMS)))
        write_video(scratch / "part.mp4", frames, int(whole.rate or 1))
        with measured() as cost:
            poses = estimate_poses(open_footage(scratch / "part.mp4"))
        error = error_cm({frame: camera.position for frame, camera in poses.cameras.items()}, truth)
        posed = f"{poses.frames_posed} of {poses.frames_tried}"
        print(
            f"| {rooms} | {posed} | {len(poses.keyframes)} | {error:.2f} | {cost['seconds']:.0f} | {cost['GB']:.1f} |"
        )


def reconstruct(video: Path, folder: Path, preset: str) -> None:
    with measured() as cost:
        scene = gs.reconstruct(video, folder, preset=preset, hold_out=8)
    held_out = scene.pictures(range(7, scene.frame_count, 8))
    psnr = np.array([cv2.PSNR(scene.render(frame), picture) for frame, picture in held_out])
    print(f"{len(scene.keyframes)} keyframes, {len(scene.gaussians):,} Gaussians, stages {scene.seconds}")
    print(f"{cost['seconds']:.0f} CPU seconds, {cost['GB']:.1f} GB")
    by_room = ", ".join(f"{part.mean():.1f}" for part in np.array_split(psnr, ROOMS))
    print(f"PSNR of the held-out frames: {by_room} dB by room, and {psnr.min():.1f} at worst")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--preset")
    arguments = parser.parse_args()
    if not (arguments.folder / "truth.npz").exists():
        write_walk(arguments.folder, 0, rooms=ROOMS)
    video = arguments.folder / "video.mp4"
    with tempfile.TemporaryDirectory() as scratch:
        pose_each_length(video, np.load(arguments.folder / "truth.npz")["cam_from_world"], Path(scratch))
        if arguments.preset:
            reconstruct(video, Path(scratch, "scene"), arguments.preset)


if __name__ == "__main__":
    main()
