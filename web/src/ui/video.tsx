/** Showing source frames, in the editor and while a scene is being made. */
import type { Signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { failure, type Point } from "../api";

export const placed = ([x, y]: Point) => ({ left: `${100 * x}%`, top: `${100 * y}%` });

/** Where the pointer is on the element that listens, as shares of it. */
export function pointOf(event: MouseEvent): Point {
  const { left, top, width, height } = (event.currentTarget as HTMLElement).getBoundingClientRect();
  const share = (value: number) => Math.max(0, Math.min(1, value));
  return [share((event.clientX - left) / width), share((event.clientY - top) / height)];
}

export const Pin = (props: { point: Point; positive: boolean; children?: ComponentChildren }) => (
  <i class={props.positive ? "pin" : "pin negative"} style={placed(props.point)}>
    {props.children}
  </i>
);

export async function loadPicture(url: string) {
  const picture = Object.assign(new Image(), { src: url });
  await picture.decode().catch(async () => {
    // An image tells nothing of why it failed.
    const response = await fetch(url).catch(() => null);
    throw failure(response?.status ?? 0, await response?.json().catch(() => null));
  });
  return picture;
}

/** A frame, as large as fits, with `children` over it. */
export function Frame(props: { frame?: number; picture?: HTMLImageElement; children: ComponentChildren }) {
  const { frame, picture } = props;
  return (
    <div class="frame" style={{ "--aspect": picture ? picture.width / picture.height : 4 / 3 }} data-frame={frame}>
      {picture && <img src={picture.src} alt={`Frame ${frame}`} draggable={false} />}
      {props.children}
    </div>
  );
}

/** `marked` are the frames that hold clicks. */
export function Scrubber(props: { frame: Signal<number>; frames: number; marked: number[]; color?: string }) {
  const { frame } = props;
  const last = props.frames - 1;
  return (
    <>
      <div class="track">
        <input
          type="range"
          aria-label="Frame"
          max={last}
          value={frame.value}
          onInput={(event) => (frame.value = event.currentTarget.valueAsNumber)}
        />
        <div>
          {[...new Set(props.marked)].map((at) => (
            <button
              aria-label={`Go to the clicks in frame ${at}`}
              title={`Clicks in frame ${at}`}
              style={{ left: `${(100 * at) / last}%`, background: props.color ?? "var(--accent)" }}
              onClick={() => (frame.value = at)}
            />
          ))}
        </div>
      </div>
      <small class="counter">
        {frame.value} / {last}
      </small>
    </>
  );
}
