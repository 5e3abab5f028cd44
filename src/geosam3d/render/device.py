"""Which device blends."""

from geosam3d.core.progress import Listener, Notice


def render_device(network_device: str, listener: Listener) -> str:
    """The rasteriser's device, given that of the networks."""
    if network_device != "cuda":
        return "cpu"
    from geosam3d.render.cuda import gsplat_works

    if gsplat_works():
        return "cuda"
    listener(
        Notice(
            "The networks run on the GPU, but rendering runs on the CPU because gsplat or nvcc is missing. "
            "Install the CUDA toolkit and geosam3d's `cuda` extra to render on the GPU."
        )
    )
    return "cpu"
