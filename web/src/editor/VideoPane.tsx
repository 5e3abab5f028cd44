import { useSignal } from "@preact/signals";
import { Pause, Play } from "lucide-preact";
import { pause, sceneUrl, ServerError } from "../api";
import { IconButton } from "../ui/controls";
import { useLatest } from "../ui/latest";
import { Frame, loadPicture, Pin, Scrubber } from "../ui/video";
import { Ruler } from "./Scale";
import type { Layer, Session } from "./session";
import { Overlay, Sketch } from "./Sketch";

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
      const due = pause(FRAME_MILLISECONDS);
      const before = shown.value?.frame === frame ? shown.value : null;
      const paths = new Map(before?.outlines.map(({ key, path }) => [key, path]));
      let problem: string | undefined;
      const trace = ({ key }: Layer) =>
        session.outline(key, frame).then(
          ({ path }) => paths.set(key, path),
          (error: ServerError) => (problem = error.message),
        );
      const first = layers.some((layer) => layer.active) || !playing ? layers.slice(-1) : layers;
      const loaded = before?.picture ?? loadPicture(sceneUrl(session.id, `frames/${frame}`));
      const [picture] = await Promise.all([loaded, ...first.map(trace)]);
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
  return (
    <section class="pane video" aria-label="Video">
      <div class="screen">
        <Frame frame={frame} picture={picture}>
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
            {session.tool.value === "measure" && (
              <Ruler ends={session.ruler.value.map((end) => (end.frame === frame ? end.point : null))} />
            )}
          </Sketch>
        </Frame>
        {problem && <p class="hint">{problem}</p>}
      </div>
      <Controls session={session} />
    </section>
  );
}

function Controls({ session }: { session: Session }) {
  const { frame, playing, info } = session;
  const active = session.active.value;
  return (
    <div class="bar">
      <IconButton
        icon={playing.value ? Pause : Play}
        label={playing.value ? "Pause" : "Play"}
        shortcut="Space"
        onClick={() => (playing.value = !playing.value)}
      />
      <Scrubber
        frame={frame}
        frames={info.frames}
        marked={active?.pins.flatMap((pin) => pin.frame ?? []) ?? []}
        color={active?.color}
      />
    </div>
  );
}
