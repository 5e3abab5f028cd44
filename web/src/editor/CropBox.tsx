import { useEffect, useRef, useState } from "preact/hooks";
import { answer, client, type Api } from "../api";
import { useLoaded } from "../ui/loading";
import { placed } from "../ui/video";
import { boxRound, offset, unitCross, type Box, type Vector } from "../viewer/space";
import type { Viewer } from "../viewer/viewer";
import { wire } from "./CameraPath";
import type { Session } from "./session";
import { Overlay } from "./Sketch";

const FACES = [
  { name: "left", axis: 0, side: -1 },
  { name: "right", axis: 0, side: 1 },
  { name: "near", axis: 1, side: -1 },
  { name: "far", axis: 1, side: 1 },
  { name: "bottom", axis: 2, side: -1 },
  { name: "top", axis: 2, side: 1 },
];
type Face = (typeof FACES)[number];
// A walk over all twelve edges. The bits of a corner's number are its sides.
const WALK = [0, 1, 3, 2, 0, 4, 5, 1, 5, 7, 3, 7, 6, 2, 6, 4];
const NUDGES: Record<string, number> = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1 };

function uprightAxes(up: Vector, ahead: Vector, degrees: number): Box["axes"] {
  const [right, angle] = [unitCross(ahead, up), (degrees * Math.PI) / 180];
  const turned = offset([0, 0, 0], [right, Math.cos(angle)], [unitCross(up, right), Math.sin(angle)]);
  return [turned, unitCross(up, turned), up];
}

/** An upright box whose faces are dragged, to cut exactly. It starts round all of the chosen object. */
export function CropBox({ session, viewer }: { session: Session; viewer: Viewer }) {
  const { center, radius } = session.info.stage.subject;
  const { data: corners, error } = useLoaded(async () => {
    const key = session.active.peek()?.key;
    if (key) return answer(client.GET("/api/scenes/{scene}/masks/{key}/corners", { params: session.paramsOf(key) }));
    return [];
  });
  if (!corners) return <p class="hint">{error?.message ?? "Measuring the object…"}</p>;
  const fitted = (axes: Box["axes"]) =>
    corners.length ? boxRound(corners, axes, 0.002 * radius) : boxRound([center], axes, 0.16 * radius);
  return <Handles session={session} viewer={viewer} fitted={fitted} />;
}

function Handles(props: { session: Session; viewer: Viewer; fitted: (axes: Box["axes"]) => Box }) {
  const { session, viewer, fitted } = props;
  const { up, subject } = session.info.stage;
  const [ahead] = useState(() => offset(viewer.view.forward, [viewer.view.up, 0.1]));
  const [degrees, setDegrees] = useState(20); // so that no handle starts behind another
  const [box, setBox] = useState(() => fitted(uprightAxes(up, ahead, degrees)));
  const wasPulled = useRef(false); // until then, turning it cuts nothing off
  const area = useRef<HTMLDivElement>(null);
  const grip = useRef<{ box: Box; x: number; y: number } | null>(null);
  useEffect(() => viewer.dimOutside(box), [box]);
  useEffect(() => () => viewer.dimOutside(null), []);

  const middle = (box: Box, { axis, side }: Face, out = 0) =>
    offset(box.center, [box.axes[axis], side * (box.size[axis] / 2 + out)]);

  function pull(from: Box, { axis, side }: Face, length: number) {
    const size = from.size.with(axis, Math.max(0.003 * subject.radius, from.size[axis] + length));
    const center = offset(from.center, [from.axes[axis], (side * (size[axis] - from.size[axis])) / 2]);
    wasPulled.current = true;
    setBox({ ...from, center, size });
  }

  function drag(event: PointerEvent, face: Face) {
    if (!grip.current) return;
    const { box, x, y } = grip.current;
    const step = 0.01 * subject.radius;
    const [here, ahead] = [viewer.project(middle(box, face)), viewer.project(middle(box, face, step))];
    if (!here || !ahead) return;
    const dx = (ahead[0] - here[0]) * area.current!.clientWidth;
    const dy = (ahead[1] - here[1]) * area.current!.clientHeight;
    pull(box, face, (step * (dx * (event.clientX - x) + dy * (event.clientY - y))) / Math.max(dx * dx + dy * dy, 1));
  }

  function apply(mode: Api["Crop"]["mode"]) {
    const shown = session.shown.value;
    session.edit((object) => ({ action: "crop", name: object?.name ?? null, mode, shown, ...box }));
    session.tool.value = "click";
  }

  const corner = (bits: number) =>
    offset(
      box.center,
      ...box.axes.map((axis, at): [Vector, number] => [axis, (((bits >> at) & 1) - 0.5) * box.size[at]]),
    );
  return (
    <div class="crop-box" ref={area}>
      <Overlay>
        <path class="wire" d={wire(viewer, WALK.map(corner))} />
      </Overlay>
      {FACES.map((face) => {
        const point = viewer.project(middle(box, face));
        return (
          point && (
            <button
              key={face.name}
              class={`handle axis${face.axis}`}
              aria-label={`Move the ${face.name} face`}
              style={placed(point)}
              onPointerDown={(event) => {
                grip.current = { box, x: event.clientX, y: event.clientY };
                event.currentTarget.setPointerCapture(event.pointerId);
              }}
              onPointerMove={(event) => drag(event, face)}
              onLostPointerCapture={() => (grip.current = null)}
              onKeyDown={(event) => {
                if (!(event.key in NUDGES)) return;
                event.stopPropagation();
                pull(box, face, 0.04 * NUDGES[event.key] * box.size[face.axis]);
              }}
            />
          )
        );
      })}
      <div class="tool-panel">
        <label>
          Turn
          <input
            type="range"
            min={-45}
            max={45}
            value={degrees}
            onInput={({ currentTarget: { valueAsNumber } }) => {
              setDegrees(valueAsNumber);
              const axes = uprightAxes(up, ahead, valueAsNumber);
              setBox(wasPulled.current ? { ...box, axes } : fitted(axes));
            }}
          />
        </label>
        {session.active.value && (
          <>
            <button class="primary" onClick={() => apply("keep")}>
              Keep inside
            </button>
            <button onClick={() => apply("remove")}>Remove</button>
          </>
        )}
        <button onClick={() => apply("add")}>{session.active.value ? "Add" : "Select what is inside"}</button>
      </div>
    </div>
  );
}
