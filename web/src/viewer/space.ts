/** The little vector algebra that overlays need, without loading three.js. */
import type { Api } from "../api";

export type Vector = Api["Sphere"]["center"];
export type Box = Pick<Api["Crop"], "center" | "size" | "axes">;

/** `start`, moved along each direction by its length. */
export const offset = (start: Vector, ...moves: [Vector, number][]) =>
  start.map((value, at) => moves.reduce((sum, [direction, length]) => sum + direction[at] * length, value));

export const gap = (from: Vector, to: Vector) => Math.hypot(...offset(to, [from, -1]));

/** The tightest box with these axes round some points, with a little room. */
export function boxRound(points: Vector[], axes: Box["axes"], room: number): Box {
  const spans = axes.map((axis) => {
    const along = points.map((point) => point.reduce((sum, value, at) => sum + value * axis[at], 0));
    return [Math.min(...along), Math.max(...along)];
  });
  const center = offset([0, 0, 0], ...spans.map(([low, high], at): [Vector, number] => [axes[at], (low + high) / 2]));
  return { center, size: spans.map(([low, high]) => high - low + 2 * room), axes };
}

export function unitCross([a, b, c]: Vector, [x, y, z]: Vector): Vector {
  const cross: Vector = [b * z - c * y, c * x - a * z, a * y - b * x];
  return offset([0, 0, 0], [cross, 1 / Math.hypot(...cross)]);
}
