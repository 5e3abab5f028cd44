"""What a scene looks like in the report: pictures as data URLs, each with its caption."""

import base64
import io
from collections.abc import Collection, Mapping, Sequence

import cv2
import numpy as np
from PIL import Image

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.prompts import Click
from geosam3d.evaluate.bench import MULTI, SINGLE, Bench, Case, Row
from geosam3d.evaluate.captures import CaptureBench
from geosam3d.evaluate.metrics import crossing_edges
from geosam3d.evaluate.summary import grouped
from geosam3d.propagate import Graph, Operator
from geosam3d.propagate.operators import DEFAULT, FEATURE_HEAT, OPERATORS, FeatureHeat, HeatGeodesic, prepared
from geosam3d.render import rasterize
from geosam3d.render.picture import to_masks, to_picture

RIGHT, WRONG, MISSED, PLAIN = (0, 158, 115), (213, 94, 0), (60, 110, 255), (205, 205, 205)
WIDTH = 400
STRONG = 0.25  # the weight from which an edge is drawn
FAILING = 0.8  # the IoU under which a result is shown as a failure


def pictured(names: Collection[str]) -> str:
    """The user's own operator, since its failures are what they came to see. Otherwise ours, or the last."""
    own = [name for name in names if name not in OPERATORS]
    ours = [name for name in (FEATURE_HEAT, DEFAULT) if name in names]
    return (own or ours or [list(names)[-1]])[0]


def illustrate(bench: Bench, operators: Mapping[str, Operator], trials: Sequence[Row]) -> dict[str, list[Row]]:
    """`trials` are the scene's rows of the operators study. Examples are chosen by rule, not by eye."""
    name = pictured(operators)
    cases = [case for case in bench.cases if case.evidence in (SINGLE, MULTI)]
    rows = {key[0]: some for key, some in grouped(trials, "operator").items()}
    if not cases or not any(bench.views.cameras.values()):
        return {}
    ours = list(zip(cases, rows[name], strict=True))
    propagate = prepared(operators[name], bench.cloud_for(operators[name]))

    def projected(case: Case, row: Row) -> Row:
        mask = case.seeds.select(propagate)
        bucket = f", {row['bucket']}" if row["bucket"] else ""
        caption = f"{row['name']}, {case.policy} prompt, {case.evidence}{bucket}, {name}: IoU {row['iou']:.2f}"
        return _figure(_held_out(bench, case.thing, mask), f"{caption}, leakage {row['leakage']:.2f}")

    def ranked(kind: str) -> list[tuple[Case, Row]]:
        return sorted((pair for pair in ours if pair[0].evidence == kind), key=lambda pair: pair[1]["iou"])

    multi = ranked(MULTI)
    found = {
        "typical": [projected(*multi[len(multi) // 2])],
        "failures": [projected(*some[0]) for some in (multi, ranked(SINGLE)) if some and some[0][1]["iou"] < FAILING],
        "crossings": _crossings(bench),
    }
    if "euclidean" in rows and name != "euclidean" and bench.node_labels is not None and ranked(SINGLE):
        gaps = [
            (theirs["leakage"] - row["leakage"]) * row["iou"] if case.evidence == SINGLE else -np.inf
            for (case, row), theirs in zip(ours, rows["euclidean"], strict=True)
        ]
        at = int(np.argmax(gaps))
        found["leakage"] = [
            _figure(
                _as_points(bench, cases[at], _selected(bench, cases[at], operators[each])),
                f"{bench.names[cases[at].thing]}, {each}: leakage {rows[each][at]['leakage']:.2f}",
            )
            for each in ("euclidean", name)
        ]
    if isinstance(bench, CaptureBench):
        found["pipeline"] = _pipeline(bench, multi[len(multi) // 2][0].thing)
    return found


def _selected(bench: Bench, case: Case, operator: Operator) -> Array:
    return case.seeds.select(prepared(operator, bench.cloud_for(operator)))


def _pipeline(bench: CaptureBench, thing: int) -> list[Row]:
    click = bench.prompts[thing][0].get("center", (None,))[0]
    if not isinstance(click, Click) or not (camera := bench.camera(click.frame)):
        return []
    photo, nodes = bench.capture.picture(click.frame), bench.nodes
    view = rasterize(nodes.scene, camera)
    single, multi = (
        next(case.seeds for case in bench.cases if (case.thing, case.policy, case.evidence) == (thing, "center", kind))
        for kind in (SINGLE, MULTI)
    )
    labels = bench.scene.segmenter.labeller.settle(multi.positive, multi.negative)
    sam, ours = to_masks(view, np.column_stack([nodes.spread(single.positive > 0), nodes.spread(labels > 0.5)]))
    window = _window(sam | ours)
    clicked = cv2.circle(photo.copy(), (int(click.x), int(click.y)), max(3, ours[window].shape[1] // 45), WRONG, -1)
    graph = HeatGeodesic().kernel(bench.plain_cloud).graph
    edges = _draw_edges(np.full_like(photo, 255), bench, camera, graph, graph.weights > STRONG, (70, 70, 70), 3)
    heat = (255 * view.blend(nodes.spread(labels)[:, None])[..., 0].clip(0, 1)).astype(np.uint8)
    alone = to_picture(rasterize(nodes.scene[nodes.spread(labels > 0.5)], camera), background=1)
    steps = {
        "1. A click in one frame": clicked[window],
        "2. The 2D model's mask, lifted": _tinted(photo, {RIGHT: sam})[window],
        "3. The Gaussians": bench.capture.render(click.frame)[window],
        "4. The graph's strong edges": edges[tuple(slice(3 * side.start, 3 * side.stop) for side in window)],
        "5. Every view's votes, with heat": cv2.applyColorMap(heat, cv2.COLORMAP_INFERNO)[window][..., ::-1],
        "6. The 3D mask alone": alone[window],
    }
    return [_figure(picture, caption) for caption, picture in steps.items()]


def _clearest_view(bench: Bench, things: Sequence[int]) -> tuple[int, Camera]:
    posed = [(frame, camera) for frame, camera in bench.views.cameras.items() if camera]
    return max(posed, key=lambda view: sum(bench.views.outline(view[0], thing)[0].sum() ** 0.5 for thing in things))


def _backdrop(bench: Bench, frame: int, camera: Camera) -> Array:
    if isinstance(bench, CaptureBench):
        return bench.capture.picture(frame)
    return to_picture(rasterize(bench.nodes.scene, camera), background=1)


def _held_out(bench: Bench, thing: int, mask: Array) -> Array:
    frame, camera = _clearest_view(bench, [thing])
    true, unknown = bench.views.outline(frame, thing)
    shown = to_masks(rasterize(bench.nodes.scene, camera), bench.nodes.spread(mask))[0] & ~unknown
    tints = {RIGHT: shown & true, WRONG: shown & ~true, MISSED: true & ~shown}
    return _tinted(_backdrop(bench, frame, camera), tints)[_window(shown | true)]


def _as_points(bench: Bench, case: Case, mask: Array) -> Array:
    """Every point, hidden or not, with the errors on top."""
    camera, true = _clearest_view(bench, [case.thing])[1], bench.node_labels == case.thing
    camera = camera.within(640 * 480)
    picture, marked = (
        np.full((camera.height, camera.width, 3), 255, np.uint8),
        np.zeros((camera.height, camera.width), bool),
    )
    for colour, chosen in ((PLAIN, ~mask), (RIGHT, mask & true), (MISSED, true & ~mask), (WRONG, mask & ~true)):
        points = bench.plain_cloud.points[chosen]
        x, y = camera.project(points[camera.sees(points)])[0].astype(int).T
        for down, right in np.ndindex(2, 2):
            picture[(y - down).clip(min=0), (x - right).clip(min=0)] = colour
    x, y = camera.project(bench.plain_cloud.points[true & camera.sees(bench.plain_cloud.points)])[0].astype(int).T
    marked[y, x] = True
    return picture[_window(marked)]


def _crossings(bench: Bench) -> list[Row]:
    if bench.node_labels is None:
        return []
    frame, camera = _clearest_view(bench, list(bench.names))
    backdrop, found = _backdrop(bench, frame, camera) // 2 + 127, []
    for title, graph in (("position", bench.cloud.graph()), ("features", FeatureHeat().kernel(bench.cloud).graph)):
        strong = crossing_edges(graph, bench.node_labels)[0] & (graph.weights > STRONG)
        caption = f"weighed by {title}: {strong.sum() // 2:,} strong edges cross"
        found.append(_figure(_draw_edges(backdrop, bench, camera, graph, strong, WRONG, 1), caption))
    return found


def _draw_edges(
    picture: Array, bench: Bench, camera: Camera, graph: Graph, chosen: Array, colour: tuple[int, ...], zoom: int
) -> Array:
    ends = graph.edges(np.flatnonzero(chosen))
    ends = ends[:, (ends[0] < ends[1]) & camera.sees(bench.plain_cloud.points)[ends].all(0)]
    lines = (zoom * camera.project(bench.plain_cloud.points)[0])[ends.T].astype(np.int32)
    larger = cv2.resize(picture, None, fx=zoom, fy=zoom)
    return cv2.polylines(larger, list(lines), False, colour, 1 + camera.width // 1000, cv2.LINE_AA)


def _tinted(picture: Array, tints: Mapping[tuple[int, int, int], Array]) -> Array:
    picture = picture.copy()
    for colour, mask in tints.items():
        picture[mask] = 0.35 * picture[mask] + 0.65 * np.array(colour)
    return picture


def _window(mask: Array) -> tuple[slice, ...]:
    """A 4:3 crop round `mask`, as far as the picture allows."""
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    half = 0.65 * max(width, 4 / 3 * height, mask.shape[1] / 6) if width else np.inf
    spans = ((y + height / 2, 0.75 * half, mask.shape[0]), (x + width / 2, half, mask.shape[1]))
    starts = [(int(max(0, min(middle - reach, size - 2 * reach))), reach, size) for middle, reach, size in spans]
    return tuple(slice(start, int(min(size, start + 2 * reach))) for start, reach, size in starts)


def _figure(picture: Array, caption: str) -> Row:
    file, height = io.BytesIO(), round(WIDTH * picture.shape[0] / picture.shape[1])
    Image.fromarray(picture).resize((WIDTH, height), Image.Resampling.LANCZOS).save(file, "JPEG", quality=85)
    return {"url": f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}", "caption": caption}
