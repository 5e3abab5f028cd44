"""Draw the README's pictures from the demo scene."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import geosam3d as gs
from geosam3d.cli.reconstruct import DEMO_CLICK
from geosam3d.core.arrays import Array
from geosam3d.core.progress import print_notices
from geosam3d.export.frame_sheet import frame_sheet
from geosam3d.export.preview import contact_sheet
from geosam3d.render.mesh_depth import mesh_depth

IMAGES = Path(__file__).parents[1] / "docs" / "images"
WIDTH = 1000
FRAME = 26
NAMES = "chair", "blue mug", "book", "soup can", "bottle", "beach ball", "plant"
COLOURS = (230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (240, 228, 66), (213, 94, 0), (0, 114, 178)


def save(name: str, *pictures: Array) -> None:
    """Side by side."""
    image = Image.fromarray(np.hstack(pictures))
    image.thumbnail((WIDTH, WIDTH), Image.Resampling.LANCZOS)
    image.save(IMAGES / f"{name}.jpg", quality=80, optimize=True)


def depth_picture(depth: Array) -> Array:
    nearness = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    levels = np.interp(nearness, np.quantile(nearness[depth > 0], [0.01, 0.99]), [0, 255]).astype(np.uint8)
    return np.asarray(cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1])


def labelled_frames(scene: gs.Scene, objects: dict[str, gs.Selection]) -> list[Array]:
    pictures = []
    for shot, outlines in scene.export.masks(objects, stride=18):
        picture = shot.picture.copy()
        for outline in outlines:
            colour = COLOURS[NAMES.index(outline.name)]
            inside = outline.mask(*picture.shape[1::-1])
            picture[inside] = 0.45 * picture[inside] + 0.55 * np.array(colour)
            cv2.rectangle(picture, outline.box[:2], outline.box[2:], colour, 2)
        pictures.append(picture)
    return pictures


def mesh_picture(scene: gs.Scene, selection: gs.Selection, camera: gs.Camera) -> Array:
    """Grey, and lit from the camera."""
    mesh = scene.export.mesh(selection, metres=False)
    depth = mesh_depth(*camera.project(np.asarray(mesh.vertices)), np.asarray(mesh.faces), camera.width, camera.height)
    shown = np.isfinite(depth)
    normals = np.cross(*np.gradient(camera.rays() * np.where(shown, depth, 0)[..., None], axis=(0, 1)))
    light = np.abs(normals[..., 2]) / (np.linalg.norm(normals, axis=-1) + 1e-30)
    return np.dstack([np.where(shown, 60 + 160 * light, 255).astype(np.uint8)] * 3)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.readme_pictures", description=__doc__)
    parser.add_argument("scene", type=Path, help="the folder `scene` that `geosam3d demo` wrote")
    scene = gs.Scene.open(parser.parse_args().scene, listener=print_notices)
    chair = scene.segment(DEMO_CLICK)
    named = {words: max(scene.inventory(text=words), key=lambda item: item.match or 0) for words in NAMES}
    save("demo", scene.export.preview(chair))
    save("frames", frame_sheet(scene.pictures([8, FRAME, 40]), 3))
    save("render", scene.picture(FRAME), scene.render(FRAME), depth_picture(scene.render_depth(FRAME)))
    save("names", contact_sheet({words: item.thumbnail for words, item in named.items()}, len(NAMES)))
    save("labels", *labelled_frames(scene, {words: item.selection for words, item in named.items()}))
    alone, rest = (scene.render(FRAME, each) for each in (scene.export.extract(chair), scene.export.without(chair)))
    mesh, round_the_chair = mesh_picture(scene, chair, scene.camera(FRAME)), np.s_[70:400, 30:380]
    save("exports", *(picture[round_the_chair] for picture in (alone, mesh, rest)))


if __name__ == "__main__":
    main()
