import { placed } from "../ui/video";
import { gap, offset, unitCross, type Vector } from "../viewer/space";
import type { Viewer } from "../viewer/viewer";
import type { Session } from "./session";
import { line, Overlay } from "./Sketch";

const MAX_DOTS = 60;

/** Path data for the lines between neighbouring points, as far as they are in front of the camera. */
export function wire(viewer: Viewer, points: Vector[]) {
  const shown = points.map((point) => viewer.project(point));
  return shown.map((point, at) => (point && shown[at - 1] ? line([shown[at - 1]!, point]) : "")).join("");
}

/** Where the video was filmed from, and the camera of the frame that it shows. A dot goes to its frame. */
export function CameraPath({ session, viewer }: { session: Session; viewer: Viewer }) {
  const { keyframes, stage } = session.info;
  const { eye, forward, up, fov, aspect } = session.keyframe.value.view;
  const depth = 0.025 * stage.subject.radius;
  const half = depth * Math.tan((fov * Math.PI) / 360);
  const corner = (x: number, y: number) =>
    offset(eye, [forward, depth], [unitCross(forward, up), x * half * aspect], [up, y * half]);
  const [a, b, c, d] = [corner(-1, -1), corner(1, -1), corner(1, 1), corner(-1, 1)];
  // From close behind, a camera would cover what it looks at.
  const isFar = gap(eye, viewer.view.eye) > 6 * depth;
  // Photos come in any order, so only cameras that lie close together are joined.
  const links = keyframes
    .slice(1)
    .map(({ view }, at) => [keyframes[at].view.eye, view.eye])
    .filter(([from, to]) => gap(from, to) < 0.3 * stage.subject.radius);
  return (
    <div class="path">
      <Overlay>
        <path class="wire faint" d={links.map((link) => wire(viewer, link)).join("")} />
        {isFar && <path class="wire" d={wire(viewer, [a, b, c, d, a, eye, b, c, eye, d])} />}
      </Overlay>
      {keyframes.map(({ frame, view }, at) => {
        const point = at % Math.ceil(keyframes.length / MAX_DOTS) === 0 && viewer.project(view.eye);
        return (
          point && (
            <button
              tabIndex={-1}
              aria-label={`Go to frame ${frame}`}
              title={`Frame ${frame}`}
              style={placed(point)}
              onClick={() => (session.frame.value = frame)}
            />
          )
        );
      })}
    </div>
  );
}
