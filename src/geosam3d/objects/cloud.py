"""The nodes as the cloud that operators work on."""

from collections.abc import Sequence

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Listener
from geosam3d.objects.index import ObjectIndex
from geosam3d.objects.survey import Survey
from geosam3d.propagate import Cloud

Partition = tuple[Array, Array, Array]  # of a view: the nodes that show, the thing that each is in or -1, their weights


def plain_cloud(gaussians: Gaussians) -> Cloud:
    """With features that say nothing."""
    return Cloud(gaussians.means, gaussians.colors, np.ones((len(gaussians), 1), np.float16))


def partitions_of(survey: Survey, index: ObjectIndex) -> list[Partition]:
    """The objects and the setting, in each view. Smaller things cover larger ones."""
    labels = [np.full(len(view.rows), -1) for view in survey.visibilities]
    setting = [[survey.masks[at] for at in index.masks[track]] for track in index.setting.tolist()]
    for label, masks in enumerate([*setting, *(index.outlines[track] for track in index.objects.tolist())]):
        for mask in masks:
            labels[mask.view][survey.visibilities[mask.view].positions(mask.rows)] = label
    return [(view.rows, each, view.weights) for view, each in zip(survey.visibilities, labels, strict=True)]


def learn_features(
    gaussians: Gaussians, cloud: Cloud, partitions: Sequence[Partition], device: str, listener: Listener
) -> Cloud:
    """`cloud` with features. With no mask to learn from, heat will follow position and colour."""
    from geosam3d.features.train import train_features

    if not any((labels >= 0).any() for _, labels, _ in partitions):
        return cloud
    trained = train_features(gaussians, cloud.graph(), partitions, device=device, listener=listener)
    unseen = np.ones(len(cloud), bool)
    for rows, _, _ in partitions:
        unseen[rows] = False
    return cloud.with_features(trained.features, trained.bandwidths, trained.heat_time, unseen)
