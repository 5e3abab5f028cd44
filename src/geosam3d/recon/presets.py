"""How much work a reconstruction gets."""

from dataclasses import dataclass, replace

from geosam3d.core.errors import InputError


@dataclass(frozen=True)
class Preset:
    keyframes: int
    pixels: int  # of a keyframe while fitting; depth maps have a quarter as many
    steps: int
    gaussians: int
    sh_degree: int
    mask_views: int  # keyframes that SAM looks at

    def grown_to(self, keyframes: int) -> "Preset":
        """For a scene so large that it has more keyframes than this preset: as much more of all the work."""
        growth = max(1, keyframes / self.keyframes)
        return replace(
            self, **{name: round(growth * getattr(self, name)) for name in ("steps", "gaussians", "mask_views")}
        )


PRESETS = {
    "draft": Preset(keyframes=32, pixels=480 * 360, steps=480, gaussians=40_000, sh_degree=0, mask_views=8),
    "default": Preset(keyframes=60, pixels=640 * 480, steps=1020, gaussians=80_000, sh_degree=2, mask_views=18),
    "high": Preset(keyframes=120, pixels=1280 * 720, steps=4800, gaussians=350_000, sh_degree=3, mask_views=36),
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose one of {', '.join(PRESETS)}.")
    return PRESETS[name]
