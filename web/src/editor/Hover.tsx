import type { Signal } from "@preact/signals";
import { useEffect, useRef, useState } from "preact/hooks";
import { answer, client, type Api } from "../api";
import type { Session } from "./session";
import { Overlay, type Stroke } from "./Sketch";

const REST_MILLISECONDS = 120;

/** The outline that a click would give where the pointer rests. It is a hint, so it keeps quiet if it fails. */
export function Hover(props: { session: Session; click: Signal<Stroke | null>; on: () => Api["Mark"]["on"] | null }) {
  const { session } = props;
  const click = props.click.value;
  const isIdle = !session.queue.isBusy.value && !session.playing.value;
  const applies = session.tool.value === "click" && session.shown.value === "all" && isIdle;
  const on = click && applies ? props.on() : null;
  const draw =
    on === null ? null : session.drawing({ ...click!, positive: click!.positive && session.adding.value, on });
  // All that the answer depends on, so that one is never shown for another place, view or object.
  const question = JSON.stringify([draw, session.state.value.revision]);
  const [answered, setAnswered] = useState<{ question: string; path: string }>();
  const last = useRef(Promise.resolve());

  useEffect(() => {
    if (!draw || (!draw.mark.positive && draw.name === null)) return;
    let current = true;
    async function ask() {
      if (!current) return;
      const request = client.POST("/api/scenes/{scene}/rehearsals", { params: session.params, body: draw! });
      setAnswered({ question, path: (await answer(request).catch(() => null))?.path ?? "" });
    }
    const timer = setTimeout(() => (last.current = last.current.then(ask)), REST_MILLISECONDS);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [question]);

  return answered?.question === question && answered.path ? (
    <Overlay>
      <path class="offer" d={answered.path} />
    </Overlay>
  ) : null;
}
