"""The demo clip, filmed there and back."""

import numpy as np

import geosam3d as gs
from geosam3d.io.footage import open_footage
from geosam3d.recon.sfm.bundle import Bundle
from geosam3d.recon.sfm.gray_frames import GrayFrame
from geosam3d.recon.sfm.loop_closure import anchor_loops
from geosam3d.recon.sfm.match_features import describe, match
from geosam3d.recon.sfm.refine import lens_row
from geosam3d.recon.sfm.tracks import Tracks
from geosam3d.synthetic.demo import cameras

SHOWN = [*range(20, 30), *range(28, 21, -1)]  # the clip's frame in each view
LAST = len(SHOWN) - 1


def path_through(poses):
    lens, views = cameras()[0], np.arange(len(poses))
    tracks = Tracks.of(0 * views, views, np.zeros((len(poses), 2)))
    sizes = np.array([[lens.width, lens.height]])
    return Bundle(poses, np.array([lens_row(lens)]), 0 * views, sizes, tracks, np.ones(len(poses)), np.zeros((1, 3)))


def test_a_loop_that_is_open_in_depth_shows_in_its_tracks():
    gray = dict(open_footage(gs.DEMO_CLIP).read(SHOWN, gray=True))
    images = {view: GrayFrame(gray[frame]) for view, frame in enumerate(SHOWN)}
    first, last = describe(images[0]), describe(images[LAST])
    pairs = match(first, last)
    pixels = np.concatenate([first.pixels[pairs[:, 0]], last.pixels[pairs[:, 1]]])
    tracks = Tracks.of(np.tile(np.arange(len(pairs)), 2), np.repeat([0, LAST], len(pairs)), pixels)

    truth = path_through(np.array([cameras()[frame].cam_from_world[:3] for frame in SHOWN]))

    # The way back has slid along the line between the two views, which their matches alone cannot show.
    poses, slide = truth.poses.copy(), 0.5 * (truth.positions[LAST] - truth.positions[0])
    poses[10:, :, 3] -= poses[10:, :, :3] @ slide
    slid = path_through(poses)
    anchored = anchor_loops(tracks, list(images), images)
    anchored = anchored.where(anchored.lengths[anchored.track] > 2)
    assert np.median(slid.triangulated(tracks, 100).errors) < 0.5
    assert np.median(slid.triangulated(anchored, 100).errors) > 3
    assert np.median(truth.triangulated(anchored, 100).errors) < 0.5
