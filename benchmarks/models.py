"""Time SAM 2 and SigLIP 2 on the CPU, beside plain transformers in float32: python -m benchmarks.models

Each row runs in a fresh process, so that its first call includes imports and loading.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from typing import TYPE_CHECKING

import av
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.models import ImageTextModel, MaskModel, Runtime, Sam2, Siglip

if TYPE_CHECKING:
    from tools.plain_models import PlainSiglip

RUNTIMES = {
    "openvino-int8": Runtime("cpu", openvino=True, int8=True),
    "openvino": Runtime("cpu", openvino=True),
    "openvino-float32": Runtime("cpu", openvino=True, exact=True),
    "torch": Runtime("cpu"),
    "torch-float32": Runtime("cpu", exact=True),
}
PLAIN = "transformers"
PROMPTS, CROPS = 16, 8


def report(label: str, work: Callable[[], object], items: int = 1, repeats: int = 1) -> None:
    """Print the wall and CPU seconds an item, of the quickest repeat."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append(((time.perf_counter() - wall) / items, (time.process_time() - cpu) / items))
    print("  {:<28}{:8.3f} s{:8.3f} CPU s".format(label, *min(runs)), flush=True)


def time_sam(runtime: str, image: Array, repeats: int) -> None:
    @cache
    def model() -> MaskModel:
        if runtime != PLAIN:
            return Sam2(device=RUNTIMES[runtime])
        from tools.plain_models import PlainSam2

        return PlainSam2(Sam2(device="cpu").checkpoint.folder)

    points, labels = np.random.default_rng(0).uniform(0, min(image.shape[:2]), (PROMPTS, 1, 2)), np.ones((PROMPTS, 1))
    report("load, encode, one prompt", lambda: model().decode(model().encode(image), points[:1], labels[:1]))
    embeddings = []
    report("encode an image", lambda: embeddings.append(model().encode(image)), 1, repeats)
    report("decode, a prompt", lambda: model().decode(embeddings[0], points, labels), PROMPTS, repeats)


def time_siglip(runtime: str, image: Array, repeats: int) -> None:
    @cache
    def model() -> "ImageTextModel | PlainSiglip":
        if runtime != PLAIN:
            return Siglip(device=RUNTIMES[runtime])
        from tools.plain_models import PlainSiglip

        return PlainSiglip(Siglip(device="cpu").checkpoint.folder)

    crops = np.array_split(image, CROPS, axis=1)
    report("load, first text", lambda: model().embed_texts(["a chair"]))
    report("a text", lambda: model().embed_texts(["a blue mug"]), 1, repeats)
    report("first crop", lambda: model().embed_images(crops[:1]))
    report("a crop", lambda: model().embed_images(crops), CROPS, repeats)


def main() -> None:
    timers = {"sam2": time_sam, "siglip": time_siglip}
    available = [name for name, runtime in RUNTIMES.items() if not runtime.openvino or find_spec("openvino")] + [PLAIN]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=timers, default=list(timers))
    parser.add_argument("--runtimes", nargs="+", choices=available, default=available)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    rows = [(model, runtime) for model in arguments.models for runtime in arguments.runtimes]
    for model, runtime in rows:
        if len(rows) > 1:
            options = ["--models", model, "--runtimes", runtime, "--repeats", str(arguments.repeats)]
            subprocess.run([sys.executable, "-m", "benchmarks.models", *options], check=True)
            continue
        with av.open(str(files("geosam3d") / "demo" / "clip.mp4")) as clip:
            image = next(clip.decode(video=0)).to_ndarray(format="rgb24")
        print(f"{model} on {runtime}", flush=True)
        timers[model](runtime, image, arguments.repeats)


if __name__ == "__main__":
    main()
