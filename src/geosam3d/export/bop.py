"""Training data for 6-DoF pose estimation, in the layout of the BOP benchmark.

Each object is a model, numbered by its instance id, and each clip a BOP scene.

- `models/obj_ID.ply`: the closed mesh, with Z up and the origin in the middle of its box. `models_info.json` beside it
  has its size, diameter, name, category and `to_scene` matrix.
- `SPLIT/CLIP/rgb` and `depth`: undistorted frames, and 16-bit depth, which is rendered from the model on an object and
  from the Gaussians elsewhere.
- `SPLIT/CLIP/mask_visib` and `mask`: the outline in the photo, and that together with the model's silhouette.
- `SPLIT/CLIP/scene_camera.json`, `scene_gt.json` and `scene_gt_info.json`: cameras, poses and visible shares. Pixel
  centres are whole numbers, as in OpenCV.
- `camera.json`, `dataset_info.json` and `frames.json`: the first frame's lens, the units, and the index of frames.

Lengths are millimetres once the scale is known, and else thousandths of a scene unit. If the first of several merged
scenes has a known length, all need one.
"""

import zlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import trimesh
from PIL import Image
from scipy.spatial.distance import cdist

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.progress import Progress, Stage
from geosam3d.export.frame_masks import Shot, Trace
from geosam3d.export.meshes import closed_mesh
from geosam3d.export.pinhole import as_pinhole
from geosam3d.export.request import Request
from geosam3d.export.training_set import LABELLED, SPLIT, Clip, Record, Sample, TrainingSet
from geosam3d.geometry.similarity import Similarity
from geosam3d.io.atomic import write_json
from geosam3d.io.scale import read_scale
from geosam3d.render.mesh_depth import mesh_depth

DEPTH_RANGE = 10  # times a scene's usual depth, which a depth map must be able to hold
MAX_DEPTH_CODE = 65535
NO_BOX = [-1, -1, -1, -1]


@dataclass(frozen=True, eq=False)
class Model:
    from_scene: Similarity  # to millimetres, with Z up and the origin in the middle of its box
    vertices: Array  # (V, 3), in those coordinates
    faces: Array  # (F, 3)


def write_bop(request: Request) -> None:
    """Each object is a model of its own, numbered by its instance id, and each clip a BOP scene."""
    folder, dataset = request.path, TrainingSet(request)
    scales = [_millimetres_per_unit(clip, request) for clip in dataset.clips]
    (folder / "models").mkdir()
    models: dict[int, Model] = {}
    described = {}
    for clip in dataset.clips:
        for name, instance in clip.instances.items():
            subject = clip.objects.subject(clip.named[name], request.trim)
            path = folder / "models" / f"obj_{instance.id:06}.ply"
            model = models[instance.id] = _write_model(path, closed_mesh(subject), subject.upright, scales[clip.number])
            described[instance.id] = _measures(model) | {
                "name": name,
                "category": dataset.classes[instance.class_index],
            }
            request.listener(Progress(Stage.MESHES, len(models), dataset.instance_count))
    write_json(folder / "models" / "models_info.json", described, indent=1)

    samples = dataset.write(partial(_write_frame, models, scales), as_pinhole)
    files: dict[Path, Record] = {}
    for sample in samples:
        for name, entry in sample.details.items():
            path = folder / sample.split / f"{sample.clip.number:06}" / f"{name}.json"
            files.setdefault(path, {})[str(sample.frame)] = entry
    for path, entries in files.items():
        write_json(path, entries)
    camera, first = samples[0].camera, samples[0].details["scene_camera"]
    fx, _, cx, _, fy, cy = first["cam_K"][:6]
    lens = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "width": camera.width, "height": camera.height}
    write_json(folder / "camera.json", lens | {"depth_scale": first["depth_scale"]}, indent=1)
    units = "millimetres" if request.metres_per_unit else "arbitrary"
    write_json(folder / "dataset_info.json", {"description": LABELLED, "units": units}, indent=1)


def _millimetres_per_unit(clip: Clip, request: Request) -> float:
    """With no known length, a scene unit stands for a metre."""
    if request.metres_per_unit is None:
        return 1000
    store = clip.objects.capture.store
    if (metres := read_scale(store)) is None:
        raise InputError(
            f"{store.folder} has no known length, and the first scene has, so the set would mix units. "
            "Give it one with geosam3d scale, or export with --scene-units."
        )
    return 1000 * metres


def _write_model(path: Path, mesh: trimesh.Trimesh, upright: Array, scale: float) -> Model:
    level = np.asarray(mesh.vertices) @ upright.T
    from_scene = Similarity(upright, (level.min(0) + level.max(0)) / 2 @ upright, scale)
    mesh = mesh.copy().apply_transform(from_scene.matrix)
    path.write_bytes(trimesh.exchange.ply.export_ply(mesh, encoding="ascii", vertex_normal=True))
    return Model(from_scene, np.array(mesh.vertices), np.array(mesh.faces))


def _measures(model: Model) -> Record:
    corners = trimesh.convex.convex_hull(model.vertices).vertices
    diameter = max(cdist(corners[at : at + 512], corners).max() for at in range(0, len(corners), 512))
    sides = {"min": model.vertices.min(0), "size": np.ptp(model.vertices, axis=0)}
    box = {f"{key}_{axis}": float(side[at]) for key, side in sides.items() for at, axis in enumerate("xyz")}
    return {"diameter": float(diameter)} | box | {"to_scene": model.from_scene.inverse.matrix.tolist()}


def _write_frame(models: dict[int, Model], scales: list[float], sample: Sample, shot: Shot, trace: Trace) -> None:
    clip, camera, scale = sample.clip, sample.camera, scales[sample.clip.number]

    def save(kind: str, pixels: Array, ending: str = "", key: str | None = None) -> None:
        path = sample.file(f"{SPLIT}/{clip.number:06}/{kind}/{sample.frame:06}{ending}.png", key)
        Image.fromarray(pixels).save(path, compress_level=1, compress_type=zlib.Z_RLE)

    depth = np.where(trace.view.alpha > 0.5, np.float32(scale) * trace.view.depth, 0)
    depth = cv2.resize(depth, (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT)
    poses: list[Record] = []
    figures: list[Record] = []
    shown = {each.name: each.mask(camera.width, camera.height) for each in trace.outlines}
    for name, instance in clip.instances.items():
        model, visible = models[instance.id], shown.get(name, np.zeros(depth.shape, bool))
        posed = model.from_scene.camera(camera)
        surface, frame = _model_depth(model, posed)
        canvas = np.isfinite(surface)
        np.copyto(depth, surface[frame], where=visible & canvas[frame])  # blending mixes in what lies behind
        canvas[frame] |= visible  # a mesh can lose thin parts
        if canvas[frame].any():
            save("mask", 255 * canvas[frame].astype(np.uint8), f"_{len(poses):06}")
            save("mask_visib", 255 * visible.astype(np.uint8), f"_{len(poses):06}")
            poses.append({"obj_id": instance.id} | _pose(posed, "m2c"))
            figures.append(_visibility(canvas, frame, visible, depth))
    depth_scale = float(10 ** np.ceil(np.log10(DEPTH_RANGE * clip.objects.capture.scale * scale / MAX_DEPTH_CODE)))
    codes = np.rint(depth / depth_scale)
    save("rgb", shot.picture, key="image")
    save("depth", np.where(codes <= MAX_DEPTH_CODE, codes, 0).astype(np.uint16), key="depth")
    lens = replace(camera, cx=camera.cx - 0.5, cy=camera.cy - 0.5).matrix  # BOP's pixel centres are whole numbers
    world = _pose(Similarity(np.eye(3), np.zeros(3), scale).camera(camera), "w2c")
    described = {"cam_K": lens.ravel().tolist(), "depth_scale": depth_scale} | world
    sample.details = {"scene_camera": described, "scene_gt": poses, "scene_gt_info": figures}


def _model_depth(model: Model, camera: Camera) -> tuple[Array, tuple[slice, slice]]:
    """A canvas with the model's depth, and the frame's place there. BOP counts up to a frame's size outside it."""
    pixels, depths = camera.project(model.vertices)
    size, ahead = np.array([camera.width, camera.height]), pixels[depths > 0]
    left, top = np.ceil(-ahead.min(0, initial=0)).clip(0, size).astype(int).tolist()
    right, bottom = np.ceil(ahead.max(0, initial=0)).clip(size, 2 * size).astype(int).tolist()
    canvas = mesh_depth(pixels + np.array([left, top]), depths, model.faces, left + right, top + bottom)
    return canvas, np.s_[top : top + camera.height, left : left + camera.width]


def _visibility(canvas: Array, frame: tuple[slice, slice], visible: Array, depth: Array) -> Record:
    x, y, width, height = cv2.boundingRect(canvas.view(np.uint8))
    whole, seen = int(np.count_nonzero(canvas)), int(np.count_nonzero(visible))
    return {
        "bbox_obj": [x - frame[1].start, y - frame[0].start, width, height],
        "bbox_visib": list(cv2.boundingRect(visible.view(np.uint8))) if seen else NO_BOX,
        "px_count_all": whole,
        "px_count_valid": int(np.count_nonzero(depth[canvas[frame]])),
        "px_count_visib": seen,
        "visib_fract": seen / whole,
    }


def _pose(camera: Camera, ending: str) -> Record:
    return {
        f"cam_R_{ending}": camera.rotation.ravel().tolist(),
        f"cam_t_{ending}": camera.cam_from_world[:3, 3].tolist(),
    }
