"""Structure from motion: the steps behind `recon.poses`.

All of them work on gray frames of 0.4 megapixels at most.

- gray_frames, bars, overlays: crop black bars, and mask what is fixed to the frame for a twelfth of the clip or more.
- turntable, cut_out: where the middle of the picture turns by 45° or more and the outer part stays, map the middle
  alone. GrabCut and a visual hull then cut the subject out of each keyframe.
- scan, optical_flow, frame_choice: follow corners, and take the sharpest frame in each stretch of equal motion.
- match_features: RootSIFT between the views that VLAD ranks as alike.
- mapper: rough poses from pycolmap. The incremental mapper goes first on smooth video, and the global one otherwise. A
  poor map is tried again with the other, and then with more features.
- loops, loop_closure: close the loops that the path has missed by under 8% of the picture, or 16% on a long way round.
- patches, refine, bundle: align a patch round each point in every view that should see it, then adjust the bundle.
- build_map, localise: add the views that the mapper left, then pose each other frame.
- edges, and `geometry.up`: level the dominant plane that agrees with the cameras' axes, unless it is small or cuts
  through things and upright edges speak against it. The lowest crowded level goes to z = 0.

Frames of one size, between the same bars, share a lens. It starts as a centred pinhole, and gains radial distortion,
then a principal point and an aspect ratio, only where each explains the tracks clearly better. Where the zoom changes,
each view gets a pinhole of its own. Held-out frames can help to find the cameras, but every point is seen in two
others.

A clip of more than 1,200 frames is sampled evenly, at up to 3,000, and at most 1,000 views are mapped. The area that
sets the number of keyframes is the number of views over the number that show a typical place.
"""
