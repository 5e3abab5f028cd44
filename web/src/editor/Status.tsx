import { useEffect, useState } from "preact/hooks";
import { answer, client, pause, type Api } from "../api";
import { describe, Spinner } from "../ui/loading";
import { complain } from "../ui/toasts";
import type { Session } from "./session";

const POLL_MILLISECONDS = 600;
const HINTS = {
  click: "Click to add to it, right-click to remove. Press N for the next object.",
  box: "Drag a box round an object, in either view.",
  scribble: "Draw over an object. Hold Shift to remove.",
  lasso: "Draw round what you want. The lasso takes exactly that, and all that lies behind it.",
  crop: "Drag the box's handles in the 3D view.",
  measure: "Click two points, in either view.",
};

/** What the server is at, once a wait gets long: a download, say. */
export function useTask(session: Session, isWaiting: boolean) {
  const [task, setTask] = useState<Api["Task"] | null>(null);
  useEffect(() => {
    let current = isWaiting;
    setTask(null);
    (async () => {
      while ((await pause(POLL_MILLISECONDS), current)) {
        const latest = await answer(client.GET("/api/scenes/{scene}/task", { params: session.params })).catch(
          () => null,
        );
        if (current) setTask(latest);
      }
    })();
    return () => void (current = false);
  }, [isWaiting]);
  return task;
}

export function Status({ session }: { session: Session }) {
  const { queue, tool, active } = session;
  const task = useTask(session, queue.isBusy.value);
  const [doing] = queue.pending.value;
  const unsaved = queue.unsaved.value.length;
  const starting = tool.value === "click" && !active.value;
  useEffect(() => {
    const warn = (event: Event) => queue.unsaved.value.length && event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => {
      removeEventListener("beforeunload", warn);
      if (queue.unsaved.value.length) complain(`Some edits of “${session.state.value.title}” were not saved.`);
    };
  }, []);
  return (
    <footer>
      <span>{starting ? "Point at an object to see it, and click to take it." : HINTS[tool.value]}</span>
      <span role="status" class={!doing && (unsaved || queue.refused.value) ? "bad" : ""}>
        {doing ? (
          <>
            <Spinner /> <span>{task ? describe(task) : `${doing}…`}</span>
          </>
        ) : unsaved ? (
          <>
            {unsaved === 1 ? "1 edit" : `${unsaved} edits`} not saved
            <button onClick={queue.retry}>Try again</button>
            <button onClick={queue.discard}>Discard</button>
          </>
        ) : queue.refused.value ? (
          "The last edit was not made"
        ) : (
          "Saved"
        )}
      </span>
    </footer>
  );
}
