import { useEffect, useState } from "preact/hooks";
import { pause, ServerError, type Api } from "../api";
import { percent } from "./numbers";

/** The result of `load`, which is called once. */
export function useLoaded<T>(load: () => Promise<T>) {
  const [state, setState] = useState<{ data?: T; error?: Error }>({});
  useEffect(() => {
    load().then(
      (data) => setState({ data }),
      (error: Error) => setState({ error }),
    );
  }, []);
  return state;
}

/**
 * Calls `poll` again and again, for as long as it returns true and the component stays, and anew when the tab gets the
 * focus. A failure that may pass does not end it: it is the `problem` until a call succeeds.
 */
export function usePolling(poll: () => Promise<boolean>, milliseconds: number) {
  const [problem, setProblem] = useState<ServerError>();
  const [round, setRound] = useState(0);
  const refresh = () => setRound((round) => round + 1);
  useEffect(() => {
    let current = true;
    (async () => {
      for (let again = true; again && current; await pause(milliseconds)) {
        const failed = await poll().then(
          (more) => void (again = more),
          (error: ServerError) => error,
        );
        if (failed) again = failed.mayPass;
        if (current) setProblem(failed);
      }
    })();
    addEventListener("focus", refresh);
    return () => {
      current = false;
      removeEventListener("focus", refresh);
    };
  }, [round]);
  return { problem, refresh };
}

export function describe({ title, share, amount }: Api["Task"]) {
  return amount ? `${title}: ${amount} so far` : share ? `${title}, ${percent(share)}` : `${title}…`;
}

export const Spinner = () => <span class="spinner" aria-hidden="true" />;

export function Loading({ error, children }: { error?: Error; children?: string }) {
  const shutOut = error instanceof ServerError && error.status === 401;
  // A frame may be denied the visitor's cookie. A tab lacks the token, which no link of ours can give it.
  const lacksCookie = shutOut && window.top !== window;
  return (
    <main class="loading">
      {error ? <p role="alert">{error.message}</p> : <Spinner />}
      {!error && children}
      {error && (lacksCookie || !shutOut) && (
        <a
          class="button"
          href={lacksCookie || !location.hash.slice(2) ? "/" : "#/"}
          target={lacksCookie ? "_blank" : undefined}
        >
          {lacksCookie ? "Open in a new tab" : "Back to the start"}
        </a>
      )}
    </main>
  );
}
