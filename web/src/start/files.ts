/** What the user dropped or chose. Which of it makes the scene is for the server to say. */

export interface Chosen {
  files: File[];
  /** The name of the one folder that they came from. */
  folder: string | null;
  /** Whose files are not taken. */
  subfolders: string[];
}

/** The files of a drop, and those directly inside any dropped folder. */
export async function dropped(transfer: DataTransfer): Promise<Chosen> {
  const items = [...transfer.items].map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const folders = items.flatMap(({ entry }) => (entry?.isDirectory ? [entry as FileSystemDirectoryEntry] : []));
  const loose = items.flatMap(({ entry, file }) => (file && !entry?.isDirectory ? [file] : []));
  const inside = (await Promise.all(folders.map(entriesOf))).flat();
  const files = (inside.filter((entry) => entry.isFile) as FileSystemFileEntry[]).map(
    (entry) => new Promise<File>(entry.file.bind(entry)),
  );
  return {
    files: [...loose, ...(await Promise.all(files))],
    folder: folders.length === 1 && !loose.length ? folders[0].name : null,
    subfolders: inside.filter((entry) => entry.isDirectory).map(({ name }) => name),
  };
}

/** From a file dialog. That for a folder gives the files of its subfolders too. */
export function picked(list: FileList): Chosen {
  const files = [...list].map((file) => ({ file, path: file.webkitRelativePath.split("/") }));
  return {
    files: files.filter(({ path }) => path.length <= 2).map(({ file }) => file),
    folder: files[0]?.path[0] || null,
    subfolders: [...new Set(files.filter(({ path }) => path.length > 2).map(({ path }) => path[1]))],
  };
}

async function entriesOf(folder: FileSystemDirectoryEntry) {
  const reader = folder.createReader();
  const entries: FileSystemEntry[] = [];
  for (let batch; (batch = await new Promise<FileSystemEntry[]>(reader.readEntries.bind(reader))).length;)
    entries.push(...batch);
  return entries;
}
