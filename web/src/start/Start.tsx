import { useSignal } from "@preact/signals";
import { FolderOpen, Footprints, Orbit, Play, Sun, Upload } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { pageOf, type Api } from "../api";
import { Brand, Choice } from "../ui/controls";
import { complain } from "../ui/toasts";
import { dropped, picked, type Chosen } from "./files";
import { Shelf } from "./Shelf";
import { startJob, type Preset } from "./uploads";

const TIPS = [
  [Orbit, "Walk round it", "Move your feet, not just the phone. Show every side that you want in 3D."],
  [Footprints, "Go slowly", "Film 15 to 40 seconds in one smooth take, without zooming."],
  [Sun, "Keep it still and bright", "Even light works best. Mirrors, glass and moving things do not."],
] as const;

export function Start({ config }: { config: Api["Config"] }) {
  const [preset, setPreset] = useState<Preset>("default");
  const [hovered, setHovered] = useState(false);
  const starting = useSignal(false); // and it stays so until the job's page has taken this one's place
  const isShown = useRef(true);
  const filePicker = useRef<HTMLInputElement>(null);
  const folderPicker = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = "GeoSAM-3D";
    return () => void (isShown.current = false);
  }, []);

  async function begin(source: Chosen | "demo") {
    if (starting.value || (source !== "demo" && !source.files.length && !source.folder)) return;
    starting.value = true;
    try {
      const job = await startJob(source, preset);
      if (isShown.current) location.hash = pageOf("job", job);
    } catch (error) {
      complain(error);
      starting.value = false;
    }
  }

  function take({ currentTarget }: { currentTarget: HTMLInputElement }) {
    begin(picked(currentTarget.files!));
    currentTarget.value = "";
  }

  return (
    <main
      class="start"
      onDragOver={() => setHovered(true)}
      onDragLeave={() => setHovered(false)}
      onDrop={(event) => {
        setHovered(false);
        dropped(event.dataTransfer!).then(begin, complain);
      }}
    >
      <Brand />
      <h1>
        Film it. Click it. <em>Get it in 3D.</em>
      </h1>
      <section class={hovered ? "drop hovered" : "drop"} aria-label="New scene">
        <Upload size={30} />
        <h2>Drop videos, photos, their folder or a splat</h2>
        <p>
          MP4, MOV or WebM · JPEG, PNG or HEIC · ZIP · PLY, SPZ, SOG, GLB or .splat · up to{" "}
          {config.upload_megabytes.toLocaleString("en")} MB
        </p>
        <div class="row">
          <button class="primary" disabled={starting.value} onClick={() => filePicker.current!.click()}>
            Choose files
          </button>
          <button disabled={starting.value} onClick={() => folderPicker.current!.click()}>
            <FolderOpen size={15} /> Choose a folder
          </button>
          <button disabled={starting.value} onClick={() => begin("demo")}>
            <Play size={15} /> Try the demo clip
          </button>
        </div>
        <div class="row quality">
          Quality <Choice label="Quality" options={config.presets} value={preset} onChange={setPreset} />
        </div>
        <input ref={filePicker} type="file" hidden multiple aria-label="A video, photos or a splat" onChange={take} />
        <input
          ref={folderPicker}
          type="file"
          hidden
          {...{ webkitdirectory: true }}
          aria-label="A folder"
          onChange={take}
        />
      </section>
      {config.keep_minutes !== null && (
        <p class="note">
          Your files go to a shared server. Other visitors cannot see them, and they are deleted {config.keep_minutes}{" "}
          minutes after you last use the app.
        </p>
      )}
      <ul class="tips" aria-label="How to film">
        {TIPS.map(([Icon, title, text]) => (
          <li>
            <Icon size={20} />
            <h3>{title}</h3>
            <p>{text}</p>
          </li>
        ))}
      </ul>
      <Shelf />
    </main>
  );
}
