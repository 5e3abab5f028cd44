"""Seconds to write and read each splat format, beside a plain write and read of a PLY's worth of bytes.

python benchmarks/formats.py
python benchmarks/formats.py --gaussians 3000000 --formats .ply

Writes include the flush to disk. Reads come from the system's file cache. Each figure is the best of the repeats.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import geosam3d as gs
from geosam3d.io.splats import WRITABLE


def noisy_splat(count: int) -> gs.Gaussians:
    """Of SH degree 3. Noise is the slowest case for SPZ's compression."""
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    return gs.Gaussians(
        normal((count, 3)), normal((count, 3)) - 4, normal((count, 4)), normal(count), 0.1 * normal((count, 16, 3))
    )


def timed(action: Callable[[], object], repeats: int) -> str:
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        action()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return "{:.3f} ({:.3f})".format(*min(runs))


def write_plainly(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        os.fsync(file.fileno())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gaussians", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=WRITABLE, default=WRITABLE)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    print("| Gaussians | format | write, s (CPU s) | read, s (CPU s) | MB |\n| --- | --- | --- | --- | --- |")
    for count in args.gaussians:
        splat, data = noisy_splat(count), os.urandom(4 * 62) * count
        cases = {"plain bytes": (partial(write_plainly, data=data), Path.read_bytes)}
        cases |= dict.fromkeys(args.formats, (partial(gs.write_splat, gaussians=splat), gs.read_splat))
        for name, actions in cases.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"splat{name}")
                write, read = (timed(partial(action, path), args.repeats) for action in actions)
                print(f"| {count:,} | {name} | {write} | {read} | {path.stat().st_size / 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    main()
