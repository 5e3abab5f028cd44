"""A sequence rendered from Replica, as iMAP and NICE-SLAM or Semantic-NeRF publish it, and its labelled mesh.

It needs traj.txt and results/frame*.jpg, or SEQUENCE/traj_w_c.txt and SEQUENCE/rgb/rgb_*.png. Copy the scene's habitat/
beside those, or beside the sequence folders, with mesh_semantic.ply and info_semantic.json.
"""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.evaluate.data.files import listed, read_json, read_matrices
from geosam3d.evaluate.data.labelled import Labelled
from geosam3d.evaluate.data.meshes import MAX_ID, Mesh, labelled_mesh, read_polygons
from geosam3d.evaluate.data.scans import Recording, label_scan, pictures_of, thinned, true_pose
from geosam3d.io.photos import Photos

DATASET = "replica"
FRAMES_OF = {"traj.txt": "results/frame*.jpg", "traj_w_c.txt": "rgb/rgb_*.png"}


class _Class(BaseModel):
    id: int
    name: str


class _Info(BaseModel):
    classes: list[_Class]
    id_to_label: list[int] = Field(max_length=MAX_ID)  # each object's class, or a negative number


def name_of(sequence: Path) -> str:
    """Semantic-NeRF gives each scene's sequences the same names."""
    return f"{sequence.parent.name}-{sequence.name}" if (sequence / "traj_w_c.txt").exists() else sequence.name


def load_replica(trajectory: Path, work: Path) -> Labelled:
    folder, pattern = trajectory.parent, FRAMES_OF[trajectory.name]
    scene = folder.parent if trajectory.name == "traj_w_c.txt" else folder
    habitat = scene / "habitat"
    if not habitat.is_dir():
        raise InputError(f"{scene} has no labels. Copy this scene's habitat/ folder into it from the Replica data set.")
    photos, matrices = listed(folder, pattern), read_matrices(trajectory)
    if len(photos) != len(matrices):
        raise InputError(
            f"{trajectory} has {len(matrices):,} poses, and {len(photos):,} files match {pattern}. "
            "Check that the copy is complete."
        )
    footage = Photos(folder, list(thinned(photos)))
    width, height = footage.size(0)
    poses = [true_pose(matrix, trajectory) for matrix in thinned(list(matrices))]
    # No file holds the intrinsics. Both renderings are 90 degrees wide.
    cameras = {
        frame: Camera(width, height, width / 2, width / 2, width / 2, height / 2, pose)
        for frame, pose in enumerate(poses)
        if pose is not None
    }
    recording = Recording(len(footage), pictures_of(footage), cameras, footage.files, [trajectory])
    return label_scan(name_of(folder), DATASET, recording, _read_mesh(habitat), work)


def _read_mesh(habitat: Path) -> Mesh:
    files = [habitat / "mesh_semantic.ply", habitat / "info_semantic.json"]
    (vertices, faces, properties), info = read_polygons(files[0]), read_json(files[1], _Info)
    try:
        objects = np.ravel(properties["object_id"]).astype(int)
    except (ValueError, KeyError) as error:
        raise InputError(f"The faces of {files[0]} have no object_id. Use the file as Replica has it.") from error
    names = {each.id: each.name for each in info.classes}
    classes = {number: names[label] for number, label in enumerate(info.id_to_label) if label in names}
    return labelled_mesh(vertices, faces, objects, classes, files)
