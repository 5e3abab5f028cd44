import { Footprints, Orbit, Play, Sun, Upload } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { answer, client, pageOf, type Api } from "../api";
import { Brand, Choice, percent } from "../ui/controls";
import { complain, dismiss } from "../ui/toasts";
import { Shelf } from "./Shelf";
import { droppedFiles, upload, usable, type Preset } from "./upload";

const TIPS = [
  [Orbit, "Walk round it", "Move your feet, not just the phone. Show every side that you want in 3D."],
  [Footprints, "Go slowly", "Film 15 to 40 seconds in one smooth take, without zooming."],
  [Sun, "Keep it still and bright", "Even light works best. Mirrors, glass and moving things do not."],
] as const;

export function Start({ config }: { config: Api["Config"] }) {
  const [preset, setPreset] = useState<Preset>("default");
  const [share, setShare] = useState<number | null>(null);
  const [hovered, setHovered] = useState(false);
  const picker = useRef<HTMLInputElement>(null);
  const uploading = useRef<AbortController | null>(null);
  useEffect(() => {
    document.title = "GeoSAM-3D";
    const warn = (event: Event) => uploading.current && event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, []);

  async function begin(files: File[]) {
    if (!files.length || uploading.current) return;
    const { signal } = (uploading.current = new AbortController());
    dismiss();
    setShare(0);
    try {
      location.hash = pageOf("job", await upload(usable(files, config), preset, setShare, signal));
    } catch (error) {
      if (!signal.aborted) complain(error);
    }
    uploading.current = null;
    setShare(null);
  }

  function tryDemo() {
    const job = answer(client.POST("/api/jobs", { body: { title: "Demo room", preset, files: "demo" } }));
    job.then(({ id }) => (location.hash = pageOf("job", id)), complain);
  }

  return (
    <main
      class="start"
      onDragOver={() => setHovered(true)}
      onDragLeave={() => setHovered(false)}
      onDrop={(event) => {
        setHovered(false);
        droppedFiles(event.dataTransfer!).then(begin, complain);
      }}
    >
      <Brand />
      <h1>
        Film it. Click it. <em>Get it in 3D.</em>
      </h1>
      <section class={hovered ? "drop hovered" : "drop"} aria-label="New scene">
        <Upload size={30} />
        {share === null ? (
          <>
            <h2>Drop videos, photos or a splat</h2>
            <p>
              MP4, MOV or WebM · JPEG, PNG or HEIC · ZIP · PLY, SPZ, SOG, GLB or .splat · up to{" "}
              {config.upload_megabytes.toLocaleString("en")} MB
            </p>
            <div class="row">
              <button class="primary" onClick={() => picker.current!.click()}>
                Choose files
              </button>
              <button onClick={tryDemo}>
                <Play size={15} /> Try the demo clip
              </button>
            </div>
            <div class="row quality">
              Quality <Choice label="Quality" options={config.presets} value={preset} onChange={setPreset} />
            </div>
          </>
        ) : (
          <>
            <h2>Uploading, {percent(share)}</h2>
            <progress value={share} aria-label="Upload" />
            <button onClick={() => uploading.current?.abort()}>Cancel</button>
          </>
        )}
        <input
          ref={picker}
          type="file"
          hidden
          multiple
          aria-label="A video, photos or a splat"
          onChange={({ currentTarget }) => {
            begin([...currentTarget.files!]);
            currentTarget.value = "";
          }}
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
