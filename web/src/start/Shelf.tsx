import { Trash2 } from "lucide-preact";
import { useState } from "preact/hooks";
import { answer, client, pageOf, sceneUrl, type Api } from "../api";
import { capitalised, Dialog, IconButton, percent } from "../ui/controls";
import { usePolling } from "../ui/loading";
import { complain } from "../ui/toasts";

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Recent scenes, after those that are still being made. */
export function Shelf() {
  const [{ scenes, jobs }, setShelf] = useState<Api["Shelf"]>({ scenes: [], jobs: [] });
  const [doomed, setDoomed] = useState<Api["SceneCard"] | null>(null);

  async function refresh() {
    const shelf = await answer(client.GET("/api/scenes")).catch(complain);
    if (shelf) setShelf(shelf);
    return shelf?.jobs.some((job) => job.state !== "failed") ?? false;
  }
  usePolling(refresh, 1500);

  function remove(scene: string) {
    setDoomed(null);
    answer(client.DELETE("/api/scenes/{scene}", { params: { path: { scene } } })).then(refresh, complain);
  }

  if (!scenes.length && !jobs.length) return null;
  return (
    <section class="shelf">
      <h2>Recent scenes</h2>
      <ul>
        {jobs.map((job) => (
          <li key={job.id}>
            <a href={pageOf("job", job.id)}>
              <div class="cover">{job.state === "failed" ? "!" : <progress value={job.share} />}</div>
              <b>{job.title}</b>
              <small>{job.state === "running" ? `${percent(job.share)} done` : capitalised(job.state)}</small>
            </a>
          </li>
        ))}
        {scenes.map((scene) => (
          <li key={scene.id}>
            <a href={pageOf("scene", scene.id)}>
              <img class="cover" src={sceneUrl(scene.id, "cover")} alt="" loading="lazy" />
              <b>{scene.title}</b>
              <small>{DATE.format(scene.modified * 1000)}</small>
            </a>
            <IconButton
              icon={Trash2}
              label={scene.linked ? `Take ${scene.title} off this list` : `Delete ${scene.title}`}
              onClick={() => (scene.linked ? remove(scene.id) : setDoomed(scene))}
            />
          </li>
        ))}
      </ul>
      {doomed && (
        <Dialog title={`Delete “${doomed.title}”?`} onClose={() => setDoomed(null)}>
          <p>The scene and its objects will be deleted for good.</p>
          <footer>
            <button onClick={() => setDoomed(null)}>Keep it</button>
            <button class="danger" onClick={() => remove(doomed.id)}>
              Delete
            </button>
          </footer>
        </Dialog>
      )}
    </section>
  );
}
