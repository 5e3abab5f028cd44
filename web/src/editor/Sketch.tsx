import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Api, Point } from "../api";
import { Pin, pointOf } from "../ui/video";
import { Hover } from "./Hover";
import type { Session } from "./session";

const CLICK_SLOP = 5; // pixels that a click may slip by
const MAX_POINTS = 5000;
export type Stroke = Omit<Api["Mark"], "on">;

/** SVG path data in the square of side 1000 that overlays are stretched from. */
export const line = (points: Point[]) =>
  points.map(([x, y], at) => `${at ? "L" : "M"}${1000 * x},${1000 * y}`).join("");

export const Overlay = ({ children }: { children: ComponentChildren }) => (
  <svg class="overlay" viewBox="0 0 1000 1000" preserveAspectRatio="none" aria-hidden="true">
    {children}
  </svg>
);

/** The surface that takes clicks, boxes, scribbles and lassos, in either view. */
export function Sketch(props: { session: Session; on: () => Api["Mark"]["on"] | null; children: ComponentChildren }) {
  const { session } = props;
  const press = useRef<{ stroke: Stroke; x: number; y: number; dragged: boolean } | null>(null);
  const [shown, setShown] = useState<Stroke | null>(null);
  const resting = useSignal<Stroke | null>(null);

  useEffect(() => {
    // Ahead of the shortcuts, for which Escape would let go of the object.
    function abandon(event: KeyboardEvent) {
      if (event.key !== "Escape" || !press.current) return;
      event.stopImmediatePropagation();
      cancel();
    }
    addEventListener("keydown", abandon, { capture: true });
    return () => removeEventListener("keydown", abandon, { capture: true });
  }, []);

  function cancel() {
    press.current = null;
    setShown(null);
  }

  function down(event: PointerEvent) {
    const tool = session.tool.value;
    resting.value = null;
    if (tool === "crop" || event.button === 1 || !event.isPrimary) return cancel();
    const stroke: Stroke = {
      tool: event.button === 2 || tool === "measure" ? "click" : tool,
      positive: session.adding.value && !removes(event),
      points: [pointOf(event)],
    };
    press.current = { stroke, x: event.clientX, y: event.clientY, dragged: false };
    session.playing.value = false;
    // After the orbit controls, which capture the pointer too.
    const surface = event.currentTarget as HTMLElement;
    addEventListener("pointerdown", () => surface.setPointerCapture(event.pointerId), { once: true });
  }

  function move(event: PointerEvent) {
    const rests = event.pointerType !== "touch" && !event.buttons;
    resting.value = rests ? { tool: "click", positive: !removes(event), points: [pointOf(event)] } : null;
    if (!press.current) return;
    const { stroke, x, y } = press.current;
    press.current.dragged ||= Math.hypot(event.clientX - x, event.clientY - y) > CLICK_SLOP;
    if (!press.current.dragged || stroke.tool === "click") return;
    stroke.points = [...stroke.points.slice(0, stroke.tool === "box" ? 1 : MAX_POINTS - 1), pointOf(event)];
    setShown({ ...stroke });
  }

  function up() {
    if (!press.current) return;
    const { stroke, dragged } = press.current;
    const on = props.on();
    cancel();
    if (on === null || (dragged && stroke.tool === "click") || (!dragged && stroke.tool === "lasso")) return;
    const mark = dragged ? stroke : { ...stroke, tool: "click" as const };
    if (session.tool.value === "measure") return void session.measure({ ...mark, on });
    setShown(mark);
    // A box that removes is an exact cut, as the network knows only boxes round things.
    const cut = mark.tool === "box" && !mark.positive && { tool: "lasso" as const, points: corners(mark.points) };
    session.draw({ ...mark, ...cut, on }).then(() => setShown((current) => (current === mark ? null : current)));
  }

  return (
    <div
      class={`sketch ${session.tool.value}`}
      onPointerDown={down}
      onPointerMove={move}
      onPointerUp={up}
      onPointerCancel={cancel}
      onPointerLeave={() => (resting.value = null)}
      onContextMenu={(event) => event.preventDefault()}
    >
      {props.children}
      <Hover session={session} click={resting} on={props.on} />
      {shown?.tool === "click" && <Pin point={shown.points[0]} positive={shown.positive} />}
      {shown && shown.tool !== "click" && (
        <Overlay>
          <path
            class={`stroke ${shown.tool} ${shown.positive ? "" : "negative"}`}
            d={
              line(shown.tool === "box" ? corners(shown.points) : shown.points) + (shown.tool === "scribble" ? "" : "Z")
            }
          />
        </Overlay>
      )}
    </div>
  );
}

const removes = (event: PointerEvent) => event.button === 2 || event.altKey || event.shiftKey;

function corners([[x0, y0], [x1, y1]]: Point[]): Point[] {
  return [
    [x0, y0],
    [x1, y0],
    [x1, y1],
    [x0, y1],
  ];
}
