"""Rough poses from tracks, by pycolmap. Run as `python -m`, in a process of its own.

pycolmap's native libraries clash with Pillow's and torch's, so nothing else may import this module.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

from geosam3d.core.arrays import Array

USUAL_FOCAL = 0.85  # of the longer side, for a phone's main camera
SEED = 0


def write_database(path: Path, job: dict[str, Array]) -> None:
    with pycolmap.Database.open(path) as database:
        cameras = []
        for lens, (width, height) in enumerate(job["lens_sizes"].tolist(), 1):
            parameters = [USUAL_FOCAL * max(width, height), width / 2, height / 2, 0]
            cameras.append(
                pycolmap.Camera(camera_id=lens, model="SIMPLE_RADIAL", width=width, height=height, params=parameters)
            )
            cameras[-1].has_prior_focal_length = bool(job["incremental"])  # a start that it soon improves
            database.write_camera(cameras[-1], use_camera_id=True)
            rig = pycolmap.Rig(rig_id=lens)
            rig.add_ref_sensor(cameras[-1].sensor_id)
            database.write_rig(rig, use_rig_id=True)
        rows = [np.flatnonzero(job["view"] == view) for view in range(len(job["lens_of"]))]
        for view, lens in enumerate(job["lens_of"].tolist()):
            image = pycolmap.Image(name=str(view), camera_id=lens + 1, image_id=view + 1)
            database.write_image(image, use_image_id=True)
            frame = pycolmap.Frame(frame_id=view + 1, rig_id=lens + 1)
            frame.add_data_id(image.data_id)
            database.write_frame(frame, use_frame_id=True)
            database.write_keypoints(view + 1, job["pixel"][rows[view]].astype(np.float32))
        options = pycolmap.TwoViewGeometryOptions(detect_watermark=False)
        options.ransac.mergedict({"max_error": 2.0, "min_num_trials": 20, "max_num_trials": 200, "random_seed": SEED})
        for a, b in job["pairs"].tolist():
            _, in_a, in_b = np.intersect1d(job["track"][rows[a]], job["track"][rows[b]], return_indices=True)
            matches: Any = np.stack([in_a, in_b], 1).astype(np.uint32)
            camera_a, camera_b = cameras[job["lens_of"][a]], cameras[job["lens_of"][b]]
            pixels_a, pixels_b = job["pixel"][rows[a]], job["pixel"][rows[b]]
            geometry = pycolmap.estimate_two_view_geometry(camera_a, pixels_a, camera_b, pixels_b, matches, options)
            database.write_matches(a + 1, b + 1, matches)
            database.write_two_view_geometry(a + 1, b + 1, geometry)
    if not job["incremental"]:
        limits = {"min_focal_length_ratio": 0.3, "max_focal_length_ratio": 5.0}
        pycolmap.calibrate_view_graph(path, pycolmap.ViewGraphCalibrationOptions(random_seed=SEED, **limits))


def map_globally(database: Path) -> dict[int, pycolmap.Reconstruction]:
    options = pycolmap.GlobalPipelineOptions(random_seed=SEED, num_threads=1, multiple_models=False)
    # The caller triangulates and adjusts again, so a rough answer is enough.
    options.mapper.mergedict({"skip_retriangulation": True, "ba_num_iterations": 1})
    options.mapper.track_required_tracks_per_view = 150
    options.mapper.bundle_adjustment.ceres.solver_options.max_num_iterations = 8
    return pycolmap.global_mapping(database, database.parent, database.parent, options)


def map_incrementally(database: Path) -> dict[int, pycolmap.Reconstruction]:
    options = pycolmap.IncrementalPipelineOptions(random_seed=SEED, num_threads=1, extract_colors=False)
    options.mergedict({"min_model_size": 3, "ba_local_max_num_iterations": 8, "ba_global_max_num_iterations": 15})
    options.mergedict({"ba_local_max_refinements": 1, "ba_global_max_refinements": 1, "init_num_trials": 30})
    options.mergedict({"ba_global_frames_ratio": 1.4, "ba_global_points_ratio": 1.4})
    options.mapper.mergedict({"init_min_tri_angle": 6.0, "init_min_num_inliers": 50, "abs_pose_min_num_inliers": 15})
    options.triangulation.ignore_two_view_tracks = False
    return pycolmap.incremental_mapping(database, database.parent, database.parent, options)


def main(folder: Path) -> None:
    job = dict(np.load(folder / "job.npz"))
    pycolmap.logging.logtostderr = True  # and not to files
    pycolmap.set_random_seed(SEED)
    write_database(folder / "database.db", job)
    try:
        models = (map_incrementally if job["incremental"] else map_globally)(folder / "database.db")
    except ValueError:  # one of COLMAP's own checks failed on degenerate geometry
        models = {}
    poses, lenses = np.full((len(job["lens_of"]), 3, 4), np.nan), np.full((len(job["lens_sizes"]), 2), np.nan)
    if models:
        model = max(models.values(), key=lambda model: model.num_reg_images())
        for image in map(model.image, model.reg_image_ids()):
            poses[image.image_id - 1] = image.cam_from_world().matrix()
            lenses[image.camera_id - 1] = model.camera(image.camera_id).params[[0, 3]]
    np.savez(folder / "result.npz", poses=poses, lenses=lenses)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
