/** The ways to show the chosen object in 3D. */
import { layered, ramped, rgb, type Painting } from "../viewer/painting";
import type { Layer, Look, Session } from "./session";

const RAMPS = {
  distance: {
    colors: ["#fffbd1", "#fdd85d", "#f98e3c", "#dd4a68", "#8c2981", "#3b1a70", "#0d0b26"],
    title: "Distance over the surface. Borders of colour and shape lengthen it, and stop the mask.",
    ticks: ["at the click", "the object's reach", "cut off"],
  },
  confidence: {
    colors: ["#1b2440", "#c2418c", "#fde047", "#6ee7a0", "#14b8a6"],
    title: "How surely each Gaussian belongs. Correct where it is yellow or pink.",
    ticks: ["outside", "unsure", "inside"],
  },
};

export async function paintingOf(session: Session, layers: Layer[], wish: Look): Promise<Painting> {
  const chosen = layers.find((layer) => layer.active);
  const look = chosen ? wish : "highlight";
  if (look === "distance" || look === "confidence")
    return ramped(await session.values(chosen!.key, look), RAMPS[look].colors);
  const painted = (look === "highlight" ? layers : [chosen!]).map(async ({ key, color, active }) => ({
    bits: await session.values(key, "bits"),
    brush: {
      color: rgb(color),
      strength: look !== "highlight" ? 0 : active ? 0.62 : chosen ? 0.35 : 0.5,
      hidden: look === "hide",
    },
  }));
  const rest = { color: [8, 10, 16], strength: chosen && look === "highlight" ? 0.3 : 0, hidden: look === "isolate" };
  return layered(session.info.gaussians, rest, await Promise.all(painted));
}

export function Legend({ look }: { look: Look }) {
  if (look !== "distance" && look !== "confidence") return null;
  const { colors, title, ticks } = RAMPS[look];
  return (
    <figure class="legend">
      <figcaption>{title}</figcaption>
      <i style={{ background: `linear-gradient(to right, ${colors})` }} />
      <div>
        {ticks.map((tick) => (
          <small>{tick}</small>
        ))}
      </div>
    </figure>
  );
}
