import { useSignal, useSignalEffect } from "@preact/signals";
import { Focus, Link, RotateCcw, Route } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { sceneUrl } from "../api";
import { Choice, IconButton } from "../ui/controls";
import { Spinner } from "../ui/loading";
import { percent } from "../ui/numbers";
import { Pin } from "../ui/video";
import { useViewer } from "../viewer/useViewer";
import type { Viewer } from "../viewer/viewer";
import { CameraPath } from "./CameraPath";
import { CropBox } from "./CropBox";
import { useLatest } from "../ui/latest";
import { Legend, paintingOf } from "./looks";
import { Reading, Ruler } from "./Scale";
import { LOOKS, type Session } from "./session";
import { Sketch } from "./Sketch";

export function ScenePane({ session }: { session: Session }) {
  const { host, viewer, problem } = useViewer();
  const loaded = useSignal<number | "all" | "failed">(0);
  const showsPath = useSignal(session.info.report !== null); // an imported splat may never have been filmed
  const { active, look, following, info } = session;

  useEffect(() => {
    viewer
      ?.show(sceneUrl(session.id, "splat"), info.stage, (share) => (loaded.value = share))
      .then(
        () => (loaded.value = "all"),
        () => (loaded.value = "failed"),
      );
  }, [viewer]);
  useLatest(
    () => ({ layers: session.layers.value, look: session.previewed.value ? "highlight" : look.value }) as const,
    async ({ layers, look }) => viewer?.paint(await paintingOf(session, layers, look)),
    [viewer],
  );

  const failure = problem ?? (loaded.value === "failed" && "The 3D scene could not be loaded. Reload the page.");
  const ready = viewer && loaded.value === "all" ? viewer : null;
  return (
    <section class="pane" aria-label="3D scene" aria-busy={!failure && (!ready || ready.stale.value)}>
      <div class="screen">
        <div class="canvas" ref={host}>
          <Sketch session={session} on={() => ready?.view ?? null}>
            {ready && <Pins session={session} viewer={ready} />}
          </Sketch>
        </div>
        {ready && <Steering session={session} viewer={ready} />}
        {ready && showsPath.value && !following.value && <CameraPath session={session} viewer={ready} />}
        {ready && session.tool.value === "crop" && <CropBox key={active.value?.key} session={session} viewer={ready} />}
        {active.value && <Legend look={look.value} />}
        {!ready && (
          <p class="placeholder">
            {failure || (
              <>
                <Spinner /> Loading the 3D scene, {percent(Number(loaded.value))}
              </>
            )}
          </p>
        )}
        {session.tool.value === "measure" && <Reading key={session.ruler.value} session={session} />}
        <div class="corner">
          <IconButton
            icon={Focus}
            label="Zoom to the object"
            shortcut="F"
            disabled={!active.value}
            onClick={() => (session.aim.value = { ball: active.value?.bounds })}
          />
          <IconButton icon={RotateCcw} label="Reset the view" shortcut="R" onClick={() => (session.aim.value = {})} />
          <IconButton
            icon={Link}
            label="Follow the video's camera"
            pressed={following.value}
            onClick={() => (following.value = !following.value)}
          />
          <IconButton
            icon={Route}
            label="Show the camera path"
            pressed={showsPath.value}
            onClick={() => (showsPath.value = !showsPath.value)}
          />
        </div>
      </div>
      <div class="bar centred">
        <Choice
          label="View of the object"
          options={LOOKS}
          value={active.value ? look.value : "highlight"}
          disabled={!active.value}
          onChange={(chosen) => (look.value = chosen)}
        />
      </div>
    </section>
  );
}

/** Moves the camera as the session asks. */
function Steering({ session, viewer }: { session: Session; viewer: Viewer }) {
  useSignalEffect(() => {
    viewer.orbitsOnDrag = ["click", "crop", "measure"].includes(session.tool.value);
  });
  useSignalEffect(() => {
    if (session.following.value) viewer.lookFrom(session.keyframe.value.view);
  });
  useSignalEffect(() => {
    const aim = session.aim.value;
    if (aim?.ball) viewer.focus(aim.ball);
    else if (aim) viewer.lookFrom(session.info.stage.view);
  });
  return null;
}

function Pins({ session, viewer }: { session: Session; viewer: Viewer }) {
  if (session.tool.value === "measure")
    return <Ruler ends={session.ruler.value.map(({ position }) => viewer.project(position))} />;
  return (
    <>
      {session.active.value?.pins.map(({ position, positive }) => {
        const point = position && viewer.project(position);
        return point && <Pin point={point} positive={positive} />;
      })}
    </>
  );
}
