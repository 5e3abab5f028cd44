import { useSignal } from "@preact/signals";
import { ArrowRight, Check } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { answer, cancelJob, client, pageOf, sceneUrl, ServerError, type Api } from "../api";
import { Brand, percent } from "../ui/controls";
import { useLatest } from "../ui/latest";
import { Loading, Spinner, usePolling } from "../ui/loading";
import { Report } from "../ui/Report";
import { complain } from "../ui/toasts";
import { useViewer } from "../viewer/useViewer";

const REST = 4; // times as long as a preview took to show

function duration(seconds: number) {
  return seconds < 90 ? `${Math.max(5, 5 * Math.round(seconds / 5))} s` : `${Math.round(seconds / 60)} min`;
}

function status(job: Api["JobInfo"]) {
  if (job.state === "uploading") return "Waiting for the upload";
  if (job.state === "queued") return `In the queue, with ${job.ahead} ahead`;
  if (job.state === "failed") return "No scene was made";
  if (job.state === "done") return `Ready, after ${duration(job.seconds)}`;
  const left = job.seconds_left === null ? "working out the time left" : `about ${duration(job.seconds_left)} left`;
  return `${percent(job.share)} · ${left}`;
}

/** A reconstruction, from the queue to its report. All its state is the server's, so a reload loses nothing. */
export function Building({ id }: { id: string }) {
  const [job, setJob] = useState<Api["JobInfo"]>();
  const [scene, setScene] = useState<Api["SceneInfo"]>();
  const [error, setError] = useState<Error>();
  usePolling(async () => {
    try {
      const latest = await answer(client.GET("/api/jobs/{job}", { params: { path: { job: id } } }));
      if (latest.state === "done")
        setScene(await answer(client.GET("/api/scenes/{scene}", { params: { path: { scene: id } } })));
      setJob(latest);
      setError(undefined);
      return latest.state !== "done" && latest.state !== "failed";
    } catch (problem) {
      setError(problem as Error);
      return (problem as ServerError).status !== 404;
    }
  }, 700);
  if (!job || error) return <Loading error={error} />;

  const { preview } = job;
  const splat = scene
    ? { url: sceneUrl(id, "splat"), stage: scene.stage }
    : preview && { url: `/api/jobs/${id}/previews/${preview.number}`, stage: preview.stage };
  const current = job.state === "running" ? job.steps.find((step) => step.share < 1) : undefined;
  document.title = `${job.state === "running" ? percent(job.share) : status(job)} · ${job.title}`;
  return (
    <main class="building">
      <aside>
        <Brand />
        <div>
          <h1>{job.title}</h1>
          <p role="status">{status(job)}</p>
        </div>
        {scene ? (
          <>
            <Report info={scene} />
            <a class="button primary" href={pageOf("scene", id)}>
              Start selecting <ArrowRight size={16} />
            </a>
          </>
        ) : job.state === "failed" ? (
          <p class="note warning" role="alert">
            {job.error}
          </p>
        ) : (
          <>
            <progress value={job.share} aria-label="Reconstruction" />
            <ol class="steps">
              {job.steps.map((step) => (
                <li class={step.share === 1 ? "finished" : ""} aria-current={step === current && "step"}>
                  {step.share === 1 ? <Check size={16} /> : step === current ? <Spinner /> : <i />}
                  {step.name}
                  {step === current && <small>{percent(step.share)}</small>}
                </li>
              ))}
            </ol>
            {job.notices.map((notice) => (
              <p class="note">{notice}</p>
            ))}
            <p>You can leave this page. The work goes on.</p>
          </>
        )}
        {!scene && (
          <button onClick={() => cancelJob(id).then(() => (location.hash = "#/"), complain)}>
            {job.state === "failed" ? "Start again" : "Cancel"}
          </button>
        )}
      </aside>
      {job.state !== "failed" && <Preview key={job.state === "done"} splat={splat} />}
    </main>
  );
}

function Preview({ splat }: { splat: { url: string; stage: Api["Framing"] } | null }) {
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
      await new Promise((resume) => setTimeout(resume, REST * (performance.now() - start)));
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
