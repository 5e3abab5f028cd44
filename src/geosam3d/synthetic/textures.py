"""Painted surfaces: (H, W, 3) float sRGB in [0, 255]. Nothing repeats, so features match in one place only."""

import colorsys

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from geosam3d.core.arrays import Array

Colour = tuple[int, int, int]
CREAM, INK, RED, OCHRE = (243, 235, 216), (38, 52, 78), (205, 58, 48), (232, 172, 62)
TEAL, CLAY, BLUE = (40, 138, 140), (200, 112, 78), (48, 98, 186)
WALNUT, OAK, CARDBOARD = (158, 104, 64), (200, 160, 116), (190, 148, 100)


def _colour(channels: Array) -> Colour:
    red, green, blue = np.rint(channels).astype(int).tolist()
    return red, green, blue


def dye(rng: Generator) -> Colour:
    """Any hue, neither grey nor garish."""
    return _colour(255 * np.array(colorsys.hsv_to_rgb(*rng.uniform((0, 0.4, 0.45), (1, 0.78, 0.85)))))


def timber(rng: Generator) -> Colour:
    return _colour(255 * np.array(colorsys.hsv_to_rgb(*rng.uniform((0.05, 0.3, 0.45), (0.1, 0.62, 0.82)))))


def paler(colour: Colour, share: float = 0.55) -> Colour:
    return _colour(np.add(colour, share * np.subtract(CREAM, colour)))


def noise(rng: Generator, width: int, height: int, cell: tuple[float, float], octaves: int = 3) -> Array:
    """(H, W, 1) of about unit spread, whose coarsest blobs are `cell` pixels wide and high."""
    total = np.zeros((height, width), np.float32)
    for octave in range(octaves):
        shape = [int(size * 2**octave / step) + 2 for size, step in ((height, cell[1]), (width, cell[0]))]
        coarse = rng.standard_normal(shape, np.float32)
        total += 0.7**octave * cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return total[..., None]


def mottled(rng: Generator, base: Colour | Image.Image, strength: float = 0.03, cell: float = 24) -> Array:
    """A colour or a drawing, made a little uneven."""
    pixels = np.full((128, 128, 3), base, np.float32) if isinstance(base, tuple) else np.asarray(base, np.float32)
    return np.asarray(pixels * (1 + strength * noise(rng, pixels.shape[1], pixels.shape[0], (cell, cell))))


def wood(rng: Generator, colour: Colour, width: int = 256, height: int = 128, contrast: float = 1.0) -> Array:
    """Grain that runs along the width."""
    rings = np.sin(np.arange(height)[:, None, None] * 0.45 + 4 * noise(rng, width, height, (170, 34), 2))
    shade = 0.04 * rings + 0.035 * noise(rng, width, height, (36, 5)) + 0.025 * noise(rng, width, height, (12, 9))
    return np.asarray(np.array(colour) * (1 + contrast * shade * (0.85, 1, 1.2)))


def floorboards(rng: Generator, width: int, height: int, board: int = 36, colour: Colour = OAK) -> Array:
    floor = np.zeros((height, width, 3), np.float32)
    for top in range(0, height, board):
        left = 0
        while left < width:
            plank = floor[top : top + board, left : left + rng.integers(130, 330)]
            plank[:] = wood(rng, colour, plank.shape[1], plank.shape[0]) * rng.uniform(0.86, 1.08)
            y, x = np.indices(plank.shape[:2])
            for row, column in rng.uniform(0, plank.shape[:2], (3, 2)):
                knot = np.exp(-((y - row) ** 2 + (x - column) ** 2 / 3) / rng.uniform(3, 14))
                plank *= 1 - 0.4 * knot[..., None]
            plank[0] *= 0.6
            plank[:, 0] *= 0.6
            left += plank.shape[1]
    return floor


def _scatter(rng: Generator, image: Image.Image, spacing: int, size: float, colours: tuple[Colour, ...]) -> None:
    """Chips of random shape and colour on a shaken grid."""
    draw = ImageDraw.Draw(image)
    for y in range(0, image.height, spacing):
        for x in range(0, image.width, spacing):
            angles = np.arange(5) * 2 * np.pi / 5 + rng.uniform(0, 6) + rng.uniform(-0.5, 0.5, 5)
            outline = np.stack([np.cos(angles), np.sin(angles)], 1) * size * rng.uniform(0.4, 1)
            outline += rng.uniform(0, 0.75 * spacing, 2) + np.array([x, y])
            draw.polygon(outline.ravel().tolist(), colours[rng.integers(len(colours))])


def rug(rng: Generator, size: int = 760) -> Array:
    image = Image.new("RGB", (size, size), (228, 218, 198))
    _scatter(rng, image, 23, 9, ((196, 168, 132), (170, 178, 160), (208, 156, 126), (148, 156, 166)))
    for inset, colour, width in ((0, CLAY, 24), (24, CREAM, 8), (32, INK, 5)):
        ImageDraw.Draw(image).ellipse((inset - 2, inset - 2, size - inset + 2, size - inset + 2), None, colour, width)
    return mottled(rng, image, 0.022, 10)


def wallpaper(rng: Generator, width: int, height: int) -> Array:
    image = Image.new("RGB", (width, height), (214, 222, 212))
    _scatter(rng, image, 21, 6.5, ((170, 192, 176), (238, 238, 226), (186, 200, 186), (206, 190, 156)))
    return mottled(rng, image, 0.012, 40)


def terrazzo(rng: Generator, width: int, height: int, colour: Colour, spacing: int) -> Array:
    image = Image.new("RGB", (width, height), colour)
    darker = _colour(0.72 * np.array(colour))
    _scatter(rng, image, spacing, 0.33 * spacing, (darker, CREAM, paler(dye(rng), 0.35), paler(darker, 0.3)))
    return mottled(rng, image, 0.015, 30)


def plaster(rng: Generator, width: int, height: int, colour: Colour) -> Array:
    """Too even for features to be found on it."""
    return mottled(rng, Image.new("RGB", (width // 4, height // 4), colour), 0.008, 30)


def cloth(rng: Generator, colour: Colour) -> Array:
    return mottled(rng, colour, 0.05, 9)


def carton(rng: Generator, ink: Colour) -> Array:
    image = Image.new("RGB", (200, 150), CARDBOARD)
    draw = ImageDraw.Draw(image)
    _write(draw, 100, 58, "FRAGILE", 32, ink)
    draw.rectangle((118, 98, 182, 134), CREAM)
    for x in 124 + np.cumsum(rng.integers(3, 7, 9)):
        draw.line((x, 104, x, 128), INK, 2)
    for x in (30, 56):
        draw.regular_polygon((x, 110, 11), 3, 0, INK)
        draw.line((x, 110, x, 134), INK, 5)
    return mottled(rng, image, 0.025, 14)


def taped(rng: Generator) -> Array:
    image = Image.new("RGB", (160, 130), CARDBOARD)
    ImageDraw.Draw(image).rectangle((0, 54, 160, 76), (146, 104, 60))
    return mottled(rng, image, 0.03, 14)


def landscape(rng: Generator, sky: Colour, land: Colour, width: int = 280, height: int = 200) -> Array:
    """Ridges under a sun, on a white mount."""
    y, x = np.indices((height, width))[..., None]
    picture = np.array(sky) + np.subtract(CREAM, sky) * (1.6 * y / height).clip(0, 1)
    picture = np.where(np.hypot(x - rng.uniform(0.25, 0.75) * width, y - 0.27 * height) < 22, CREAM, picture)
    for depth in np.linspace(0.25, 1, 5):
        ridge = height * (0.28 + 0.56 * depth) + 10 * noise(rng, width, 1, (70, 1), 4)
        picture = np.where(y > ridge, depth * np.array(land) + (1 - depth) * np.array(sky), picture)
    picture *= 1 + 0.02 * noise(rng, width, height, (14, 8))
    return np.pad(picture, ((16, 16), (16, 16), (0, 0)), constant_values=246)


def _write(draw: ImageDraw.ImageDraw, x: float, y: float, words: str, size: int, colour: Colour) -> None:
    draw.text((x, y), words, colour, ImageFont.load_default(size), "mm", stroke_width=1)


def label(rng: Generator, paper: Colour, emblem: Colour, top: str, bottom: str) -> Array:
    """A label that goes all the way round, printed three times."""
    image = Image.new("RGB", (510, 240), paper)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 76, 510, 172), CREAM)
    for x in (85, 255, 425):
        draw.ellipse((x - 38, 92, x + 38, 162), emblem)
        draw.regular_polygon((x, 96, 15), 3, 60, (62, 128, 62))
        _write(draw, x, 42, top, 36, CREAM)
        _write(draw, x, 204, bottom, 36, CREAM)
    return mottled(rng, image, 0.015)


def book_cover(rng: Generator, colour: Colour) -> Array:
    image = Image.new("RGB", (200, 270), colour)
    draw = ImageDraw.Draw(image)
    _scatter(rng, image, 26, 3, (CREAM, OCHRE))
    draw.ellipse((52, 124, 148, 220), OCHRE)
    draw.arc((18, 152, 182, 192), -35, 215, CREAM, 6)
    _write(draw, 100, 62, "ATLAS", 52, CREAM)
    return mottled(rng, image, 0.02)


def spotted(rng: Generator, glaze: Colour) -> Array:
    image = Image.new("RGB", (320, 128), glaze)
    _scatter(rng, image, 29, 8, (CREAM,))
    ImageDraw.Draw(image).rectangle((0, 0, 320, 7), CREAM)
    return mottled(rng, image, 0.02)


def beach_ball(rng: Generator, colour: Colour) -> Array:
    panels = np.array([[colour, CREAM, BLUE, CREAM, OCHRE, CREAM]], np.uint8)
    pixels = np.tile(np.repeat(panels, 60, 1), (128, 1, 1))
    pixels[:3] = pixels[-3:] = CREAM
    return mottled(rng, Image.fromarray(pixels), 0.02)
