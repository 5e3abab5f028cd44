"""Time and accuracy of `estimate_poses`, beside stock pycolmap on the same frames.

python benchmarks/poses.py                      # the demo clip
python benchmarks/poses.py clip.mp4 photos/ capture/

A capture folder holds video.mp4 and a truth.npz with `cam_from_world` in metres, which adds the position error.
Stock pycolmap gets 60 evenly spaced frames and its default options; exporting them is not timed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from geosam3d.core.arrays import Array
from geosam3d.io.footage import Footage, open_footage
from geosam3d.recon.poses import estimate_poses

DEMO = Path(str(files("geosam3d") / "demo" / "clip.mp4"))
STOCK_FRAMES = 60
# pycolmap cannot share a process with Pillow.
STOCK = """
import sys, numpy, pycolmap
pycolmap.logging.logtostderr = True
pycolmap.extract_features("database.db", "images", camera_mode=pycolmap.CameraMode.SINGLE)
getattr(pycolmap, sys.argv[1])("database.db")
models = pycolmap.incremental_mapping("database.db", "images", ".").values()
posed = max(([m.image(i) for i in m.reg_image_ids()] for m in models), key=len, default=[])
numpy.savez("positions.npz", **{image.name[:-4]: image.projection_center() for image in posed})
"""


def ours(footage: Footage) -> tuple[dict[int, Array], int, float]:
    """Camera positions by frame, the number of frames tried, and seconds."""
    start = time.perf_counter()
    poses = estimate_poses(footage)
    positions = {frame: camera.position for frame, camera in poses.cameras.items()}
    return positions, poses.frames_tried, time.perf_counter() - start


def stock(footage: Footage) -> tuple[dict[int, Array], int, float]:
    frames = set(np.linspace(0, len(footage) - 1, STOCK_FRAMES).round().astype(int).tolist())
    matcher = "match_sequential" if footage.is_video else "match_exhaustive"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "images").mkdir()
        for frame, pixels in footage.read(frames):
            Image.fromarray(pixels).save(Path(folder, "images", f"{frame:06}.png"), compress_level=1)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", STOCK, matcher], cwd=folder, capture_output=True, check=True)
        seconds = time.perf_counter() - start
        with np.load(Path(folder, "positions.npz")) as found:
            return {int(frame): found[frame] for frame in found}, len(frames), seconds


def error_cm(positions: dict[int, Array], cam_from_world: Array) -> float:
    """Root mean square, after the best similarity transform."""
    found, true = np.array(list(positions.values())), np.linalg.inv(cam_from_world[list(positions)])[:, :3, 3]
    true = true - true.mean(0)
    turned = Rotation.align_vectors(true, found - found.mean(0))[0].apply(found - found.mean(0))
    scale = (turned * true).sum() / (turned**2).sum()
    return float(100 * np.sqrt(((scale * turned - true) ** 2).sum(1).mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", type=Path, default=[DEMO])
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    estimate_poses(open_footage(DEMO))  # compiles the kernels, once for each installation
    print("| source | method | posed | seconds | error, cm |\n| --- | --- | --- | --- | --- |")
    for source in arguments.sources:
        footage = open_footage(source / "video.mp4" if (source / "video.mp4").exists() else source)
        truth = np.load(source / "truth.npz") if (source / "truth.npz").exists() else {}
        for method in (ours,) if arguments.no_baseline else (ours, stock):
            positions, tried, seconds = method(footage)
            known = "cam_from_world" in truth and len(positions) > 2
            error = f"{error_cm(positions, truth['cam_from_world']):.2f}" if known else ""
            print(f"| {source.name} | {method.__name__} | {len(positions)} of {tried} | {seconds:.1f} | {error} |")


if __name__ == "__main__":
    main()
