"""Which device blends."""

from geosam3d.core.progress import Listener, Notice


def render_device(network_device: str, listener: Listener) -> str:
    """The rasteriser's device, given that of the networks."""
    if network_device != "cuda":
        return "cpu"
    from geosam3d.render.cuda import gsplat_problem

    if (problem := gsplat_problem()) is None:
        return "cuda"
    listener(
        Notice(
            f"The networks run on the GPU, but rendering runs on the CPU because {problem}. "
            'For that too, install the CUDA toolkit that matches torch, and run: pip install "gsplat>=1.5.2,<1.6"'
        )
    )
    return "cpu"
