import { Download } from "lucide-preact";
import { useState } from "preact/hooks";
import { answer, client, sceneUrl, type Api } from "../api";
import { capitalised, Dialog } from "../ui/controls";
import { Spinner } from "../ui/loading";
import type { Session } from "./session";

const inThisPage = (notice: string) =>
  notice
    .replace(/geosam3d scale .*/, "the real height of an object.")
    .replace("--mass or --density", "an object's real mass");

/** A number that belongs to one object. */
function Measure(props: {
  label: string;
  title: string;
  unit: string;
  value: string;
  disabled: boolean;
  set: (value: string) => void;
}) {
  return (
    <label title={props.title}>
      {props.label}
      <input
        type="number"
        min={0}
        step="any"
        disabled={props.disabled}
        value={props.value}
        onInput={(event) => props.set(event.currentTarget.value)}
      />
      {props.unit}
    </label>
  );
}

export function Export(props: { session: Session; kinds: Api["ExportChoice"][]; onClose: () => void }) {
  const { session } = props;
  const all = session.objects.value.map(({ name }) => name);
  const [names, setNames] = useState(session.active.value ? [session.active.value.name] : all);
  const [upright, setUpright] = useState(false);
  const [stride, setStride] = useState(1);
  const [allFrames, setAllFrames] = useState(false);
  const [centimetres, setCentimetres] = useState("");
  const [grams, setGrams] = useState("");
  const [busy, setBusy] = useState<string | null>(null);
  const [outcome, setOutcome] = useState<{ made?: Api["Download"]; error?: string }>({});

  async function download(kind: string) {
    setBusy(kind);
    setOutcome({});
    try {
      await session.refresh(); // after any edit that is still on its way
      const height = centimetres ? Number(centimetres) / 100 : null;
      const mass = grams ? Number(grams) / 1000 : null;
      const body = { kind, names, upright, stride, all_frames: allFrames, height, mass };
      const made = await answer(client.POST("/api/scenes/{scene}/downloads", { params: session.params, body }));
      const href = sceneUrl(session.id, `downloads/${made.id}`);
      Object.assign(document.createElement("a"), { href, download: made.file }).click();
      setOutcome({ made });
    } catch (error) {
      setOutcome({ error: (error as Error).message });
    }
    setBusy(null);
  }

  function toggle(name: string) {
    setNames(all.filter((each) => (each === name) !== names.includes(each)));
    setCentimetres(""); // it was the height of another object
    setGrams("");
  }

  return (
    <Dialog title="Export" onClose={props.onClose}>
      <div class="chips" role="group" aria-label="Objects to export">
        {session.objects.value.map(({ name, color }) => (
          <label style={{ accentColor: color }}>
            <input type="checkbox" checked={names.includes(name)} onChange={() => toggle(name)} />
            <span>{name}</span>
          </label>
        ))}
        {!all.length && <p>There is nothing to export yet. Click an object first.</p>}
      </div>
      <ul class="kinds">
        {props.kinds.map(({ key, label, suffix }) => {
          const [title, detail] = label.split(": ");
          return (
            <li>
              <button aria-label={label} disabled={!!busy || !names.length} onClick={() => download(key)}>
                {busy === key ? <Spinner /> : <Download size={16} />}
                <div>
                  <b>{title}</b>
                  <small>{detail ? capitalised(detail) : suffix || ".zip"}</small>
                </div>
              </button>
            </li>
          );
        })}
      </ul>
      <div class="options">
        <Measure
          label="Real height"
          title="One known height puts all of this scene's exports in metres."
          unit="cm"
          disabled={names.length !== 1}
          value={centimetres}
          set={setCentimetres}
        />
        <Measure
          label="Real mass"
          title="For simulators."
          unit="g"
          disabled={names.length !== 1}
          value={grams}
          set={setGrams}
        />
        <label>
          <input type="checkbox" checked={upright} onChange={() => setUpright(!upright)} />
          Stand splats upright at the origin
        </label>
        <label>
          Training data and video take one frame in
          <input
            type="number"
            min={1}
            value={stride}
            onChange={(event) => setStride(Math.max(1, Math.round(event.currentTarget.valueAsNumber) || 1))}
          />
        </label>
        <label>
          <input type="checkbox" checked={allFrames} onChange={() => setAllFrames(!allFrames)} />
          Training data keeps blurred frames and near duplicates
        </label>
      </div>
      {(outcome.made || outcome.error) && (
        <p class={outcome.error ? "note warning outcome" : "note good outcome"} role="status">
          {outcome.error ?? [`Downloading ${outcome.made!.file}.`, ...outcome.made!.notices.map(inThisPage)].join(" ")}
        </p>
      )}
    </Dialog>
  );
}
