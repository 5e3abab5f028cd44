import { Pencil, Trash2 } from "lucide-preact";
import { useState } from "preact/hooks";
import { answer, client, pageOf, retitle, sceneUrl, type Api } from "../api";
import { IconButton } from "../ui/controls";
import { Confirm, Dialog } from "../ui/Dialog";
import { usePolling } from "../ui/loading";
import { complain } from "../ui/toasts";
import { statusOf } from "../building/status";
import { uploads } from "./uploads";

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Recent scenes, after those that are still being made. */
export function Shelf() {
  const [{ scenes, jobs }, setShelf] = useState<Api["Shelf"]>({ scenes: [], jobs: [] });
  const [doomed, setDoomed] = useState<Api["SceneCard"] | null>(null);
  const [renamed, setRenamed] = useState<Api["SceneCard"] | null>(null);
  const { problem, refresh } = usePolling(async () => {
    const shelf = await answer(client.GET("/api/scenes"));
    setShelf(shelf);
    return shelf.jobs.some((job) => job.state !== "failed");
  }, 1500);

  function remove(scene: string) {
    answer(client.DELETE("/api/scenes/{scene}", { params: { path: { scene } } })).then(refresh, complain);
  }

  function rename(event: SubmitEvent) {
    event.preventDefault();
    const title = (event.currentTarget as HTMLFormElement).querySelector("input")!.value;
    retitle(renamed!.id, title).then(() => {
      setRenamed(null);
      refresh();
    }, complain);
  }

  if (!scenes.length && !jobs.length && !problem) return null;
  return (
    <section class="shelf">
      <h2>Recent scenes</h2>
      {problem && <p class="note warning">This list may be out of date. {problem.message}</p>}
      <ul>
        {jobs.map((job) => (
          <li key={job.id}>
            <a href={pageOf("job", job.id)}>
              <div class="cover">{job.state === "failed" ? "!" : <progress value={job.share} />}</div>
              <b>{job.title}</b>
              <small>{statusOf(job, uploads.value[job.id])}</small>
            </a>
          </li>
        ))}
        {scenes.map((scene) => (
          <li key={scene.id} class="scene">
            <a href={pageOf("scene", scene.id)}>
              <Cover scene={scene.id} />
              <b>{scene.title}</b>
              <small>{DATE.format(scene.modified * 1000)}</small>
            </a>
            <div class="actions">
              <IconButton icon={Pencil} label={`Rename ${scene.title}`} onClick={() => setRenamed(scene)} />
              <IconButton
                icon={Trash2}
                label={scene.linked ? `Take ${scene.title} off this list` : `Delete ${scene.title}`}
                onClick={() => setDoomed(scene)}
              />
            </div>
          </li>
        ))}
      </ul>
      {doomed && (
        <Confirm
          title={doomed.linked ? `Take “${doomed.title}” off this list?` : `Delete “${doomed.title}”?`}
          no="Keep it"
          yes={doomed.linked ? "Take it off" : "Delete"}
          onYes={() => remove(doomed.id)}
          onClose={() => setDoomed(null)}
        >
          {doomed.linked
            ? "Its folder and its objects stay. The app's copies of its exports are deleted."
            : "The scene, its objects and its exports will be deleted for good."}
        </Confirm>
      )}
      {renamed && (
        <Dialog title="Rename the scene" onClose={() => setRenamed(null)}>
          <form class="row" onSubmit={rename}>
            <input
              type="text"
              aria-label="Scene name"
              autofocus
              required
              maxLength={200}
              defaultValue={renamed.title}
            />
            <button class="primary">Save</button>
          </form>
        </Dialog>
      )}
    </section>
  );
}

function Cover({ scene }: { scene: string }) {
  const [failed, setFailed] = useState(false);
  return failed ? (
    <p class="cover">No picture. Open it to see why.</p>
  ) : (
    <img class="cover" src={sceneUrl(scene, "cover")} alt="" loading="lazy" onError={() => setFailed(true)} />
  );
}
