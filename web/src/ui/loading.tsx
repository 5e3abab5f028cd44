import { useEffect, useState } from "preact/hooks";
import { ServerError } from "../api";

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

/** Calls `poll` again and again, for as long as it returns true and the component stays. */
export function usePolling(poll: () => Promise<boolean>, milliseconds: number) {
  useEffect(() => {
    let stopped = false;
    (async () => {
      while (!stopped && (await poll())) await new Promise((resume) => setTimeout(resume, milliseconds));
    })();
    return () => (stopped = true);
  }, []);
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
        <a class="button" href="/" target={lacksCookie ? "_blank" : undefined}>
          {lacksCookie ? "Open in a new tab" : "Back to the start"}
        </a>
      )}
    </main>
  );
}
