"""Which mask of ignored pixels a frame between keyframes gets."""

from dataclasses import replace

import numpy as np
from PIL import Image

from geosam3d.assets.close_ups import Focus
from geosam3d.assets.photos import read_photos
from geosam3d.io.footage import open_footage
from geosam3d.recon.sfm.result import Poses
from geosam3d.recon.usable import UsableMasks

CAPTION = np.arange(48)[:, None] < np.full(64, 40)
OWN = np.arange(64) < np.full((48, 1), 30)


def masks_of(folder, sizes, usable, own=(), keyframes=(0, 4), **options):
    for frame, (width, height) in enumerate(sizes):
        picture = Image.new("RGB", (width, height), "grey")
        if frame in own:
            picture.putalpha(Image.fromarray(np.uint8(255) * np.roll(OWN, frame, axis=1)))
        picture.save(folder / f"{frame}.png")
    poses = Poses({}, list(keyframes), np.empty((0, 3)), {}, len(sizes), len(sizes), usable=usable, **options)
    return list(map(UsableMasks(poses, open_footage(folder)).at, range(len(sizes))))


def test_a_caption_is_borrowed_only_from_the_nearest_keyframe_of_the_same_clip(tmp_path):
    masks = masks_of(tmp_path, [(64, 48), (64, 48), (48, 64), (64, 48), (64, 48)], {0: CAPTION})
    assert [mask is CAPTION for mask in masks] == [True, True, False, False, False]
    assert masks[2] is masks[3] is masks[4] is None


def test_a_source_s_own_mask_serves_its_own_frame_and_no_other(tmp_path):
    masks = masks_of(tmp_path, [(64, 48)] * 5, {0: OWN}, own=(0, 2))
    assert masks[0] is OWN and masks[1] is None
    np.testing.assert_array_equal(masks[2], np.roll(OWN, 2, axis=1))


def test_a_refit_borrows_a_caption_but_not_a_turning_subject_s_outline(scene):
    capture, frame = scene.indexer.capture, 7  # held out, so never a keyframe
    focus = Focus(scene.gaussians, np.ones(len(scene.gaussians), bool), "cpu")
    for cut_out in (False, True):
        capture.poses = replace(capture.poses, usable=dict.fromkeys(scene.keyframes, OWN), cut_out=cut_out)
        [photo] = read_photos(capture, focus, [frame])
        assert photo.usable.all() == cut_out and photo.usable.any()
