import { ArrowRight, Check } from "lucide-preact";
import { useState } from "preact/hooks";
import { answer, cancelJob, client, pageOf, sceneUrl, type Api } from "../api";
import { uploads, type Upload } from "../start/uploads";
import { Brand } from "../ui/controls";
import { Confirm } from "../ui/Dialog";
import { describe, Loading, Spinner, usePolling } from "../ui/loading";
import { percent } from "../ui/numbers";
import { Report } from "../ui/Report";
import { complain } from "../ui/toasts";
import { EarlyList, EarlyObjects, EarlyVideo } from "./early";
import { Preview } from "./Preview";
import { statusOf } from "./status";

/** A reconstruction, from its upload to its report. Once the files are there, a reload loses nothing. */
export function Building({ id }: { id: string }) {
  const [known, setKnown] = useState<{ job: Api["JobInfo"]; scene?: Api["SceneInfo"] }>();
  const { problem } = usePolling(async () => {
    const job = await answer(client.GET("/api/jobs/{job}", { params: { path: { job: id } } }));
    const params = { path: { scene: id } };
    const scene = job.state === "done" ? await answer(client.GET("/api/scenes/{scene}", { params })) : undefined;
    setKnown({ job, scene });
    return job.state !== "done" && job.state !== "failed";
  }, 700);
  const upload = uploads.value[id] as Upload | undefined;
  if (upload?.error) return <Loading error={new Error(upload.error)} />;
  if (!known || (problem && !problem.mayPass)) return <Loading error={problem} />;
  return <Job {...known} upload={upload} problem={problem} />;
}

function Job(props: { job: Api["JobInfo"]; scene?: Api["SceneInfo"]; upload?: Upload; problem?: Error }) {
  const { job, scene, upload, problem } = props;
  const { id, preview } = job;
  const [early] = useState(() => new EarlyObjects(id, job.early));
  const [asking, setAsking] = useState(false);
  const failed = job.state === "failed";
  const splat = scene
    ? { url: sceneUrl(id, "splat"), stage: scene.stage }
    : preview && { url: `/api/jobs/${id}/previews/${preview.number}`, stage: preview.stage };
  document.title = `${job.state === "running" ? percent(job.share) : statusOf(job, upload)} · ${job.title}`;

  function discard() {
    upload?.stop();
    cancelJob(id).then(() => (location.hash = "#/"), complain);
  }

  // A name that was typed a moment ago must be there when the editor opens.
  function openEditor(event: MouseEvent) {
    event.preventDefault();
    early.saved.then(() => (location.hash = pageOf("scene", id)));
  }

  return (
    <main class="building">
      <aside>
        <Brand />
        <div>
          <h1>{job.title}</h1>
          <p role="status">{statusOf(job, upload)}</p>
        </div>
        {problem && <p class="note warning">This may be out of date. {problem.message}</p>}
        {scene ? (
          <a class="button primary" href={pageOf("scene", id)} onClick={openEditor}>
            Start selecting <ArrowRight size={16} />
          </a>
        ) : failed ? (
          <p class="note warning" role="alert">
            {job.error}
          </p>
        ) : job.state === "uploading" ? (
          <Uploading upload={upload} />
        ) : (
          <Steps job={job} />
        )}
        {!failed && <EarlyList early={early} />}
        {scene ? <Report info={scene} /> : job.notices.map((notice) => <p class="note">{notice}</p>)}
        {!scene && (
          <button onClick={failed ? discard : () => setAsking(true)}>{failed ? "Start again" : "Cancel"}</button>
        )}
      </aside>
      {!failed && (
        <div class="views">
          {job.frames > 0 && !scene && <EarlyVideo job={job} early={early} />}
          <Preview key={!!scene} splat={splat} />
        </div>
      )}
      {asking && !scene && (
        <Confirm title="Discard this scene?" no="Go on" yes="Discard" onYes={discard} onClose={() => setAsking(false)}>
          Its upload and the work so far will be lost.
        </Confirm>
      )}
    </main>
  );
}

function Uploading({ upload }: { upload?: Upload }) {
  return upload ? (
    <>
      <progress value={upload.share} aria-label="Upload" />
      <p>Keep this tab open until the upload is done. You can use other scenes in it meanwhile.</p>
    </>
  ) : (
    <p class="note warning">
      This tab is not uploading them. If the one that was has been closed or reloaded, cancel and start again.
    </p>
  );
}

function Steps({ job: { steps, task, share, state } }: { job: Api["JobInfo"] }) {
  const current = steps.find(({ name }) => name === task?.title);
  return (
    <>
      <progress value={share} aria-label="Reconstruction" />
      <ol class="steps">
        {steps.map((step) => (
          <li class={step.share === 1 ? "finished" : ""} aria-current={step === current && "step"}>
            {step === current ? <Spinner /> : step.share === 1 ? <Check size={16} /> : <i />}
            {step.name}
            {step === current && <small>{percent(step.share)}</small>}
          </li>
        ))}
      </ol>
      <p class="row task">
        {state === "running" && !current && (
          <>
            <Spinner /> {task ? describe(task) : share ? "Working" : "Starting"}
          </>
        )}
      </p>
      <p>You can leave this page. The work goes on.</p>
    </>
  );
}
