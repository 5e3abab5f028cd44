import { useEffect, useRef, useState } from "preact/hooks";
import type { Viewer } from "./viewer";

const NO_WEBGL =
  "The 3D view could not start. It needs WebGL 2: turn on hardware acceleration, or try another browser.";

/** A viewer in the element that is given `host`. three.js and Spark load only now, so the start page stays light. */
export function useViewer() {
  const host = useRef<HTMLDivElement>(null);
  const [viewer, setViewer] = useState<Viewer>();
  const [problem, setProblem] = useState<string>();
  useEffect(() => {
    const started = import("./viewer").then(({ Viewer }) => (host.current ? new Viewer(host.current) : undefined));
    started.then(setViewer, () => setProblem(NO_WEBGL));
    return () => void started.then((viewer) => viewer?.dispose()).catch(() => {});
  }, []);
  return { host, viewer, problem };
}
