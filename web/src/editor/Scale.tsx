/** The scene's scale: shown, measured between two points, and cleared. */
import { useState } from "preact/hooks";
import { answer, client, type Point } from "../api";
import { Confirm } from "../ui/Dialog";
import { length } from "../ui/numbers";
import { placed } from "../ui/video";
import { gap } from "../viewer/space";
import { RealLength, useRealLength } from "./RealLength";
import type { Session } from "./session";
import { line, Overlay } from "./Sketch";

export function scaleInWords({ state }: Session) {
  const scale = state.value.metres_per_unit;
  return scale
    ? `A scene unit is ${length(scale)}. Exports are in metres.`
    : "Unknown, so exports are in arbitrary units.";
}

export function Scale({ session }: { session: Session }) {
  const [asking, setAsking] = useState(false);
  const send = async () =>
    session.takeIn(await answer(client.DELETE("/api/scenes/{scene}/scale", { params: session.params })));
  return (
    <section aria-label="Scale">
      <header>
        <h2>Scale</h2>
        {session.state.value.metres_per_unit ? (
          <button onClick={() => setAsking(true)}>Clear</button>
        ) : (
          <button onClick={() => (session.tool.value = "measure")}>Give a length</button>
        )}
      </header>
      <small>{scaleInWords(session)}</small>
      {asking && (
        <Confirm
          title="Clear the scale?"
          no="Keep it"
          yes="Clear the scale"
          onYes={() => session.queue.save({ doing: "Clearing the scale", topic: "scale", send })}
          onClose={() => setAsking(false)}
        >
          Later exports will be in arbitrary units, until you give another real length.
        </Confirm>
      )}
    </section>
  );
}

/** The ruler in one view. An end that the view does not show is null. */
export function Ruler({ ends }: { ends: (Point | null)[] }) {
  const shown = ends.filter((end) => end !== null);
  return (
    <>
      <Overlay>
        <path class="wire" d={line(shown)} />
      </Overlay>
      {shown.map((end) => (
        <i class="pin end" style={placed(end)} />
      ))}
    </>
  );
}

/** What the ruler reads, and the real length to set the scale by. */
export function Reading({ session }: { session: Session }) {
  const [start, end] = session.ruler.value.map(({ position }) => position);
  const real = useRealLength(session, () => ({ start, end }));
  const scale = session.state.value.metres_per_unit;
  return (
    <div class="tool-panel" role="group" aria-label="Measurement">
      {end ? (
        <RealLength label="Real distance" length={real}>
          {scale && <b>{length(scale * gap(start, end))}.</b>}
          Real distance
        </RealLength>
      ) : (
        <p>Click the {start ? "other" : "first"} end, in either view.</p>
      )}
    </div>
  );
}
