import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { answer, client, ServerError, type Api } from "../api";
import { readAmount } from "../ui/numbers";
import type { Session } from "./session";

const WOULD_REPLACE = 412;

/** A real length as it is being typed. It sets the scene's scale, and asks before it replaces one. */
export function useRealLength(session: Session, span: () => Api["ScaleRequest"]["span"]) {
  const text = useSignal("");
  const problem = useSignal<{ message: string; isQuestion?: boolean } | null>(null);

  /** Tells whether the scale is now as the user wants it. Other failures are shown by the queue. */
  async function settle(replace = false) {
    const settled = await session.queue.run("Setting the scale", async () => {
      if (!text.value.trim()) return true;
      try {
        const body = { metres: readAmount(text.value, "cm") / 100, span: span(), replace };
        session.takeIn(await answer(client.POST("/api/scenes/{scene}/scale", { params: session.params, body })));
        type("");
        return true;
      } catch (error) {
        const isQuestion = error instanceof ServerError && error.status === WOULD_REPLACE;
        problem.value = { message: (error as Error).message, isQuestion };
      }
    });
    return settled ?? false;
  }

  function type(typed: string) {
    text.value = typed;
    problem.value = null;
  }

  return { text, problem, settle, type };
}

export function RealLength(props: {
  label: string;
  length: ReturnType<typeof useRealLength>;
  onInput?: () => void;
  children: ComponentChildren;
}) {
  const { text, problem, settle, type } = props.length;
  return (
    <form
      class="real-length"
      onSubmit={(event) => {
        event.preventDefault();
        settle();
      }}
    >
      {props.children}
      <input
        type="text"
        inputMode="decimal"
        aria-label={props.label}
        aria-invalid={!!problem.value && !problem.value.isQuestion}
        value={text.value}
        onInput={(event) => {
          type(event.currentTarget.value);
          props.onInput?.();
        }}
      />
      cm
      <button disabled={!text.value.trim()}>Set the scale</button>
      {problem.value && (
        <p class="note warning" role="alert" ref={(note) => note?.scrollIntoView({ block: "nearest" })}>
          {problem.value.message}
          {problem.value.isQuestion && (
            <span class="row">
              <button type="button" onClick={() => settle(true)}>
                Replace the scale
              </button>
              <button type="button" onClick={() => type("")}>
                Keep it
              </button>
            </span>
          )}
        </p>
      )}
    </form>
  );
}
