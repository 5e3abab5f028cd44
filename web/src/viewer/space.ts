/** The little vector algebra that overlays need, without loading three.js. */
import type { Api } from "../api";

export type Vector = Api["Sphere"]["center"];
export type Box = Pick<Api["Crop"], "center" | "size" | "axes">;

/** `start`, moved along each direction by its length. */
export const offset = (start: Vector, ...moves: [Vector, number][]) =>
  start.map((value, at) => moves.reduce((sum, [direction, length]) => sum + direction[at] * length, value));

export const gap = (from: Vector, to: Vector) => Math.hypot(...offset(to, [from, -1]));

export function unitCross([a, b, c]: Vector, [x, y, z]: Vector): Vector {
  const cross: Vector = [b * z - c * y, c * x - a * z, a * y - b * x];
  return offset([0, 0, 0], [cross, 1 / Math.hypot(...cross)]);
}
