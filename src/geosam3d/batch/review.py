"""Every object of a merged set as a row of pictures, the doubtful ones first."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import geosam3d as gs
from geosam3d.toolkit.spreadsheets import write_csv

LIST = "objects.csv"
VIEWS, SIDE, CAPTION = 5, 220, 26  # in a row; pixels
ROWS = 10  # on a page
FRAME_PIXELS = 960 * 720
SURE, DOUBTFUL = (0, 220, 255), (255, 60, 60)


@dataclass(frozen=True, eq=False)
class Entry:
    job: str
    scene: "gs.Scene"
    name: str
    selection: gs.Selection


def write_review(folder: Path, entries: list[Entry]) -> Path:
    entries = sorted(entries, key=lambda each: each.selection.confidence)
    rows: list[list[object]] = [["number", "sheet", "job", "object", "category", "confidence", "doubt"]]
    folder.mkdir(parents=True)
    for first in range(0, len(entries), ROWS):
        page, name = entries[first : first + ROWS], f"sheet-{1 + first // ROWS:03}.jpg"
        sheet = Image.new("RGB", (VIEWS * SIDE, len(page) * (SIDE + CAPTION)), "white")
        for at, entry in enumerate(page):
            selection, number, top = entry.selection, first + at + 1, at * (SIDE + CAPTION)
            category, confidence = selection.category_as(entry.name), round(selection.confidence, 3)
            rows.append([number, name, entry.job, entry.name, category, confidence, selection.doubt])
            caption = f"{number}. {entry.job}: {entry.name} ({category}), confidence {confidence:.2f}"
            ImageDraw.Draw(sheet).text((4, top + 4), caption, "red" if selection.doubt else "black", font_size=16)
            for column, picture in enumerate(_close_ups(entry.scene, selection)):
                sheet.paste(Image.fromarray(picture), (column * SIDE, top + CAPTION))
        sheet.save(folder / name, quality=90)
    write_csv(folder / LIST, rows)
    return folder


def _close_ups(scene: "gs.Scene", selection: gs.Selection) -> list[NDArray[np.uint8]]:
    """The object outlined in its surroundings, in frames from all through the clip."""
    points = scene.gaussians.means[selection.mask]
    framed = np.array([scene.camera(frame).sees(points).sum() for frame in scene.keyframes])
    facing = np.array(scene.keyframes)[framed >= framed.max() / 2]
    frames = [int(part[len(part) // 2]) for part in np.array_split(facing, min(VIEWS, len(facing)))]
    close_ups = []
    for frame, picture in scene.pictures(frames, FRAME_PIXELS):
        mask = scene.render_mask(selection, scene.camera(frame).resized(*picture.shape[1::-1])).astype(np.uint8)
        x, y, width, height = cv2.boundingRect(mask) if mask.any() else (0, 0, *mask.shape[::-1])
        zoom = SIDE / (1.3 * max(width, height) + 16)
        crop = np.column_stack([zoom * np.eye(2), SIDE / 2 - zoom * np.array([x + width / 2, y + height / 2])])
        close_up, inside = (cv2.warpAffine(each, crop, (SIDE, SIDE)) for each in (picture, mask))
        rings, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(close_up, rings, -1, DOUBTFUL if selection.doubt else SURE, 2, cv2.LINE_AA)
        close_ups.append(np.asarray(close_up, np.uint8))
    return close_ups
