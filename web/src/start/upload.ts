import { answer, cancelJob, client, UNREACHABLE, type Api } from "../api";

export type Preset = Api["JobRequest"]["preset"];

/** The files of a drop, and those directly inside any dropped folder. */
export async function droppedFiles(transfer: DataTransfer): Promise<File[]> {
  const items = [...transfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()] as const);
  const lists = items.map(([entry, file]) =>
    entry?.isDirectory ? filesIn(entry as FileSystemDirectoryEntry) : file ? [file] : [],
  );
  const files = (await Promise.all(lists)).flat();
  if (!files.length && items.some(([entry]) => entry?.isDirectory))
    throw new Error("There are no files directly in that folder. Drop the one that holds the footage.");
  return files;
}

async function filesIn(folder: FileSystemDirectoryEntry): Promise<File[]> {
  const reader = folder.createReader();
  const entries: FileSystemFileEntry[] = [];
  for (let batch; (batch = await new Promise<FileSystemEntry[]>(reader.readEntries.bind(reader))).length;)
    entries.push(...(batch.filter((entry) => entry.isFile) as FileSystemFileEntry[]));
  return Promise.all(entries.map((entry) => new Promise<File>(entry.file.bind(entry))));
}

const LIVE_PHOTO_BYTES = 20e6;
const isPicture = ({ name, type }: File) => type.startsWith("image/") || /\.hei[cf]$/i.test(name);
const stem = (name: string) => name.replace(/(?<=.)\.[^.]*$/, "");

/** Leaves out the stray files that lie beside footage, such as the clip that an iPhone saves with each Live Photo. */
export function usable(files: File[], config: Api["Config"]): File[] {
  const ending = (suffixes: string[]) =>
    files.filter(({ name }) => name[0] !== "." && suffixes.some((end) => name.toLowerCase().endsWith(end)));
  const [known, photos] = [ending(Object.values(config.suffixes).flat()), ending(config.suffixes.photo)];
  const stems = new Set(photos.map(({ name }) => stem(name)));
  const clips = ending(config.suffixes.video).filter(
    ({ name, size }) => !stems.has(stem(name)) || size > LIVE_PHOTO_BYTES,
  );
  const footage = [...clips, ...photos];
  if (footage.length > 1 && 2 * footage.length >= known.length) return footage;
  return known.length ? known : files;
}

/** Announces the files and sends them. Returns the job's id. */
export async function upload(files: File[], preset: Preset, onProgress: (share: number) => void, signal: AbortSignal) {
  const title =
    files.length > 1 ? `${files.length} ${files.every(isPicture) ? "photos" : "files"}` : stem(files[0].name);
  const body = { title, preset, files: files.map(({ name, size }) => ({ name, size })) };
  const { id } = await answer(client.POST("/api/jobs", { body }));
  const total = files.reduce((sum, file) => sum + file.size, 1);
  let sent = 0;
  try {
    for (const [index, file] of files.entries()) {
      await send(`/api/jobs/${id}/files/${index}`, file, (bytes) => onProgress((sent + bytes) / total), signal);
      sent += file.size;
    }
  } catch (error) {
    await cancelJob(id).catch(() => {});
    throw error;
  }
  return id;
}

// fetch() does not report an upload's progress.
function send(url: string, file: File, onProgress: (bytes: number) => void, signal: AbortSignal) {
  return new Promise<void>((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("PUT", url);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onloadend = () =>
      request.status === 200 ? resolve() : reject(new Error(request.response?.message ?? UNREACHABLE));
    signal.onabort = () => request.abort();
    request.send(file);
  });
}
