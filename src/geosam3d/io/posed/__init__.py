"""Cameras that other tools found, with their photos.

COLMAP's photos are looked for in `images`, `images_2`, `images_4` or `images_8`, beside the model or up to three levels
above it. Those of a JSON file are at the listed paths, under its folder or its `images`. They may be smaller or larger
than their camera says, and an EXIF rotation turns the camera to match. The matrices of transforms.json are taken as
written: `applied_transform`, `scale`, `offset` and depth maps are not used.

Frame numbers count the listed photos, and others with the same suffix in their folders, which are posed on demand. A
listed photo that is missing gets no number, and is reported.

The 3DGS trainer's cameras are in cameras.json. MonoGS's are in plot/trj_final.json and `Dataset.Calibration` of
config.yml, and its frames are renderings of its keyframes, under its own numbers.
"""
