/** Which colour each Gaussian gets. */

export interface Brush {
  color: number[]; // red, green and blue, to 255
  strength: number;
  hidden?: boolean;
}

/** A code for each Gaussian, and a brush for each code. */
export interface Painting {
  codes: Uint8Array;
  brushes: Brush[];
}

export const rgb = (hex: string) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

/** Later layers cover earlier ones. `bits` has a bit for each Gaussian, the lowest first. */
export function layered(count: number, background: Brush, layers: { bits: Uint8Array; brush: Brush }[]): Painting {
  const codes = new Uint8Array(count);
  const brushes = [background];
  for (const { bits, brush } of layers.slice(-255)) {
    const code = brushes.push(brush) - 1;
    for (let at = 0; at < bits.length; at++)
      for (let byte = bits[at], row = 8 * at; byte; byte >>= 1, row++) if (byte & 1) codes[row] = code;
  }
  return { codes, brushes };
}

/** Codes as places along a ramp of colours. */
export function ramped(codes: Uint8Array, ramp: string[]): Painting {
  const stops = ramp.map(rgb);
  const brushes = Array.from({ length: 256 }, (_, code) => {
    const place = (code / 256) * (stops.length - 1);
    const [from, to] = stops.slice(Math.floor(place));
    return { color: from.map((value, channel) => value + (place % 1) * (to[channel] - value)), strength: 0.92 };
  });
  return { codes, brushes };
}
