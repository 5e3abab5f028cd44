import { effect } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { complain } from "./toasts";

/**
 * Runs `work` on what `read` returns, whenever that changes: one run at a time, and skipping to the latest.
 * So scrubbing never queues up requests. `superseded` tells a run that it may stop early.
 */
export function useLatest<T>(
  read: () => T,
  work: (input: T, superseded: () => boolean) => Promise<void>,
  inputs: unknown[] = [],
) {
  useEffect(() => {
    let [next, running, stopped] = [[] as T[], false, false];
    async function run() {
      running = true;
      await Promise.resolve(); // leave the effect, so that `work` subscribes to nothing
      while (next.length && !stopped) await work(next.pop()!, () => stopped || next.length > 0).catch(complain);
      running = false;
    }
    const stop = effect(() => {
      next = [read()];
      if (!running) run();
    });
    return () => {
      stopped = true;
      stop();
    };
  }, inputs);
}
