"""Reconstruction time and memory on the demo clip, on one ten times as long, and on a 4K copy.

python -m benchmarks.footage_size [--preset draft]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import psutil

import geosam3d as gs


def write_variant(path: Path, passes: int, size: tuple[int, int]) -> Path:
    """The demo clip, back and forth `passes` times."""
    frames = [frame.to_ndarray(format="rgb24") for frame in av.open(gs.DEMO_CLIP).decode(video=0)]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "20"})
        stream.width, stream.height = size
        for turn in range(passes):
            for image in frames[:: (-1) ** turn]:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.resize(image, size), "rgb24")))
        container.mux(stream.encode())
    return path


def measure(clip: Path, scene: Path, preset: str) -> str:
    command = [sys.executable, "-m", "geosam3d", "reconstruct", str(clip), "-o", str(scene), "--preset", preset]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.2)
    stages = json.loads((scene / "scene.json").read_bytes())["seconds"]
    return f"{time.perf_counter() - start:5.1f} s  {peak / 1e9:.1f} GB  {stages}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="default")
    preset = parser.parse_args().preset
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        clips = {
            "48 frames, 640x480": gs.DEMO_CLIP,
            "480 frames, 640x480": write_variant(work / "long.mp4", 10, (640, 480)),
            "48 frames, 3328x2496": write_variant(work / "large.mp4", 1, (3328, 2496)),
        }
        for number, (name, clip) in enumerate(clips.items()):
            print(f"{name:<22}{measure(clip, work / str(number), preset)}", flush=True)


if __name__ == "__main__":
    main()
