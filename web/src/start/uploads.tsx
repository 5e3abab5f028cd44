/** This tab's uploads. They belong to no page, so they go on, and show, wherever the user goes. */
import { signal } from "@preact/signals";
import { answer, cancelJob, client, failure, pageOf, type Api } from "../api";
import { percent } from "../ui/numbers";
import { complain } from "../ui/toasts";
import type { Chosen } from "./files";

export type Preset = Api["JobRequest"]["preset"];
export interface Upload {
  title: string;
  share: number;
  error?: string;
  stop: () => void;
}

/** By job. One that failed stays, for its page to say why. */
export const uploads = signal<Record<string, Upload>>({});
const underWay = () => Object.entries(uploads.value).filter(([, upload]) => !upload.error);
addEventListener("beforeunload", (event) => underWay().length && event.preventDefault());

/** Announces the files, and returns the job's id while they are being sent. */
export async function startJob(source: Chosen | "demo", preset: Preset) {
  if (source === "demo")
    return (await answer(client.POST("/api/jobs", { body: { title: null, preset, files: source } }))).id;
  const files = [
    ...source.files.map(({ name, size }) => ({ name, size })),
    ...source.subfolders.map((name) => ({ name: `${name}/`, size: 0 })),
  ];
  const title = source.folder && [...source.folder].slice(0, 200).join("");
  const job = await answer(client.POST("/api/jobs", { body: { title, preset, files } }));
  void sendAll(job, source.files);
  return job.id;
}

async function sendAll({ id, title, wanted }: Api["JobInfo"], files: File[]) {
  const stopper = new AbortController();
  const show = (share: number, error?: string) =>
    (uploads.value = { ...uploads.value, [id]: { title, share, error, stop: () => stopper.abort() } });
  const total = wanted.reduce((sum, index) => sum + files[index].size, 1);
  let sent = 0;
  show(0);
  try {
    for (const index of wanted) {
      const onProgress = (bytes: number) => show((sent + bytes) / total);
      await send(`/api/jobs/${id}/files/${index}`, files[index], onProgress, stopper.signal);
      sent += files[index].size;
    }
  } catch (error) {
    if (!stopper.signal.aborted) {
      const message = `The upload of “${title}” failed. ${(error as Error).message}`;
      show(0, message);
      if (location.hash !== pageOf("job", id)) complain(message);
      return cancelJob(id).catch(() => {}); // or else the server notices the silence
    }
  }
  uploads.value = Object.fromEntries(Object.entries(uploads.value).filter(([job]) => job !== id));
}

// fetch() does not report an upload's progress.
function send(url: string, file: File, onProgress: (bytes: number) => void, signal: AbortSignal) {
  return new Promise<void>((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("PUT", url);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onloadend = () => (request.status === 200 ? resolve() : reject(failure(request.status, request.response)));
    signal.onabort = () => request.abort();
    request.send(file);
  });
}

/** The uploads other than that of the job whose page this is. */
export const Uploads = ({ except }: { except: string | null }) => (
  <div class="uploads">
    {underWay().map(
      ([id, { title, share }]) =>
        id !== except && (
          <a key={id} href={pageOf("job", id)}>
            <span>
              Uploading “{title}”, {percent(share)}
            </span>
            <progress value={share} />
          </a>
        ),
    )}
  </div>
);
