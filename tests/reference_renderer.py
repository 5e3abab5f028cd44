"""A short float64 twin of the rasteriser: every Gaussian at every pixel, differentiated by torch."""

import numpy as np
import torch
from scipy.special import sph_harm_y


def harmonics(directions, terms):
    """Real harmonics from SciPy's complex ones, so that the kernel's constants are checked too."""
    x, y, z = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).T
    columns = []
    for degree in range(round(terms**0.5)):
        for order in range(-degree, degree + 1):
            value = sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x))
            columns.append(value.real if order == 0 else 2**0.5 * (value.real if order > 0 else value.imag))
    return torch.tensor(np.stack(columns, 1))


def render(means, log_scales, quats, opacity_logits, sh, camera):
    """(5, H, W) planes, for Gaussians whose centres are in or near the view."""
    pose, (k1, k2) = torch.tensor(camera.cam_from_world), camera.distortion
    local = means @ pose[:3, :3].T + pose[:3, 3]

    def to_pixel(point):
        slope = point[:2] / point[2]
        r2 = slope @ slope
        return slope * (1 + k1 * r2 + k2 * r2**2) * point.new_tensor([camera.fx, camera.fy])

    centres = torch.vmap(to_pixel)(local) + local.new_tensor([camera.cx, camera.cy])
    unit = quats / quats.norm(dim=1, keepdim=True)
    cross = torch.linalg.cross(torch.eye(3).double()[None], unit[:, None, 1:])
    rotation = torch.eye(3) + 2 * unit[:, :1, None] * cross + 2 * cross @ cross
    axes = torch.vmap(torch.func.jacrev(to_pixel))(local) @ pose[:3, :3] @ (rotation * log_scales.exp()[:, None])
    conics = torch.linalg.inv(axes @ axes.mT + 0.3 * torch.eye(2))
    basis = harmonics(means.detach().numpy() - camera.position, sh.shape[1])
    colours = (0.5 + torch.einsum("nk,nkc->nc", basis, sh)).clamp(min=0)
    values = torch.cat([colours, local[:, 2:], torch.ones(len(means), 1)], 1)

    pixels = torch.stack(torch.meshgrid(torch.arange(camera.width), torch.arange(camera.height), indexing="xy"), -1)
    planes, light = torch.zeros(5, camera.height, camera.width), torch.ones(camera.height, camera.width)
    for index in local[:, 2].argsort():
        offset = pixels + 0.5 - centres[index]
        alpha = opacity_logits[index].sigmoid() * torch.exp(-0.5 * ((offset @ conics[index]) * offset).sum(-1))
        alpha = alpha.clamp(max=0.999) * (alpha > 1 / 255) * (light > 1e-3)
        planes, light = planes + values[index][:, None, None] * alpha * light, light * (1 - alpha)
    return planes
