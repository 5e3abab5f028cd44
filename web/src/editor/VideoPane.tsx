import { useSignal } from "@preact/signals";
import { Pause, Play } from "lucide-preact";
import { sceneUrl, ServerError } from "../api";
import { IconButton } from "../ui/controls";
import { useLatest } from "../ui/latest";
import type { Layer, Session } from "./session";
import { Overlay, Pin, Sketch } from "./Sketch";

const FRAME_MILLISECONDS = 66;
const EVERYTHING = "M-9,-9H1009V1009H-9Z";

interface Shown {
  frame: number;
  picture: HTMLImageElement;
  outlines: (Layer & { path: string })[];
  problem?: string;
}

export function VideoPane({ session }: { session: Session }) {
  const shown = useSignal<Shown | null>(null);

  // A frame appears together with the chosen object's outline. The others follow if there is time.
  useLatest(
    () => ({ frame: session.frame.value, layers: session.layers.value, playing: session.playing.value }),
    async ({ frame, layers, playing }, superseded) => {
      const due = new Promise((resume) => setTimeout(resume, FRAME_MILLISECONDS));
      const before = shown.value?.frame === frame ? shown.value : null;
      const paths = new Map(before?.outlines.map(({ key, path }) => [key, path]));
      let problem: string | undefined;
      const trace = ({ key }: Layer) =>
        session.outline(key, frame).then(
          ({ path }) => paths.set(key, path),
          (error: ServerError) => (problem = error.message),
        );
      const first = layers.some((layer) => layer.active) || !playing ? layers.slice(-1) : layers;
      const [picture] = await Promise.all([before?.picture ?? loadPicture(session.id, frame), ...first.map(trace)]);
      const show = () => {
        const outlines = layers.map((layer) => ({ ...layer, path: paths.get(layer.key) ?? "" }));
        shown.value = { frame, picture, outlines, problem };
      };
      show();
      if (playing) {
        await due;
        if (!superseded()) session.frame.value = (frame + 1) % session.info.frames;
        return;
      }
      for (const layer of layers.filter(({ key }) => !paths.has(key))) {
        if (superseded() || problem) return;
        await trace(layer);
        show();
      }
    },
  );

  const { frame, picture, outlines, problem } = shown.value ?? {};
  const look = session.active.value && !session.previewed.value ? session.look.value : "highlight";
  const pins = session.active.value?.pins ?? [];
  const aspect = picture ? picture.width / picture.height : 4 / 3;
  return (
    <section class="pane video" aria-label="Video">
      <div class="screen">
        <div class="frame" style={{ "--aspect": aspect }} data-frame={frame}>
          {picture && <img src={picture.src} alt={`Frame ${frame}`} draggable={false} />}
          <Sketch session={session} on={() => shown.value?.frame ?? null}>
            <Overlay>
              {outlines?.map(({ path, color, active }) =>
                active && (look === "isolate" || look === "hide") ? (
                  <path class="blind" d={look === "isolate" ? EVERYTHING + path : path} />
                ) : (
                  (active || look !== "isolate") && (
                    <path class={active ? "mask active" : "mask"} d={path} style={{ color }} />
                  )
                ),
              )}
            </Overlay>
            {pins.map((pin) => pin.frame === frame && <Pin {...pin} />)}
          </Sketch>
        </div>
        {problem && <p class="hint">{problem}</p>}
      </div>
      <Scrubber session={session} />
    </section>
  );
}

function Scrubber({ session }: { session: Session }) {
  const { frame, playing, info } = session;
  const prompted = new Set(session.active.value?.pins.flatMap((pin) => pin.frame ?? []));
  return (
    <div class="bar">
      <IconButton
        icon={playing.value ? Pause : Play}
        label={playing.value ? "Pause" : "Play"}
        shortcut="Space"
        onClick={() => (playing.value = !playing.value)}
      />
      <div class="track">
        <input
          type="range"
          aria-label="Frame"
          max={info.frames - 1}
          value={frame.value}
          onInput={(event) => (frame.value = event.currentTarget.valueAsNumber)}
        />
        <div>
          {[...prompted].map((at) => (
            <button
              aria-label={`Go to the clicks in frame ${at}`}
              title={`Clicks in frame ${at}`}
              style={{ left: `${(100 * at) / (info.frames - 1)}%`, background: session.active.value!.color }}
              onClick={() => (frame.value = at)}
            />
          ))}
        </div>
      </div>
      <small class="counter">
        {frame.value} / {info.frames - 1}
      </small>
    </div>
  );
}

async function loadPicture(scene: string, frame: number) {
  const picture = Object.assign(new Image(), { src: sceneUrl(scene, `frames/${frame}`) });
  await picture.decode().catch(() => {
    throw new Error(`Frame ${frame} could not be loaded. Check that the app is still running.`);
  });
  return picture;
}
