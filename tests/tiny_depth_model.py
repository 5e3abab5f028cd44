"""A Depth Anything checkpoint with random weights, small enough to make in a test."""

import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config


def write_tiny_depth_model(folder, metric=False):
    """Save the model in `folder` and return that. Its output varies with the image and means nothing."""
    backbone = Dinov2Config(
        image_size=70,
        patch_size=14,
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8, 8, 16, 16],
        fusion_hidden_size=8,
        head_hidden_size=8,
        initializer_range=0.1,
        depth_estimation_type="metric" if metric else "relative",
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = DepthAnythingForDepthEstimation(config)
        model.head.conv3.weight.abs_()  # otherwise the final ReLU may zero everything
    model.save_pretrained(folder)
    return folder
