import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { pause, type Api } from "../api";
import { useLatest } from "../ui/latest";
import { useViewer } from "../viewer/useViewer";

const REST = 4; // times as long as a preview took to show

export function Preview({ splat }: { splat: { url: string; stage: Api["Framing"] } | null }) {
  const { host, viewer, problem } = useViewer();
  const wanted = useSignal(splat);
  useEffect(() => void (wanted.value = splat), [splat?.url]);
  useLatest(
    () => wanted.value,
    async (splat) => {
      if (!viewer || !splat) return;
      const start = performance.now();
      await viewer.show(splat.url, splat.stage).catch(() => {}); // the next one may do better
      // Without a graphics card, previews would take the processor from the reconstruction.
      await pause(REST * (performance.now() - start));
    },
    [viewer],
  );
  return (
    <section class="pane" aria-label="The scene so far">
      <div class="canvas" ref={host} />
      {problem || !splat ? (
        <p class="placeholder">{problem ?? "The scene will take shape here."}</p>
      ) : (
        <p class="hint">Drag to look round. Scroll to zoom.</p>
      )}
    </section>
  );
}
