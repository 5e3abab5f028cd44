import { useSignal } from "@preact/signals";
import { Download } from "lucide-preact";
import type { Api } from "../api";
import { capitalised } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Spinner } from "../ui/loading";
import { readAmount } from "../ui/numbers";
import { ExportList } from "./ExportList";
import { RealLength, useRealLength } from "./RealLength";
import { scaleInWords } from "./Scale";
import type { Session } from "./session";

/** It holds objects by id, and reads them when its turn comes, so edits that are still on their way count. */
export function Export(props: { session: Session; kinds: Api["ExportChoice"][]; onClose: () => void }) {
  const { session } = props;
  const { objects, active, queue, exports } = session;
  const picked = useSignal<string[] | null>(null); // until the user ticks one, the ticks follow the chosen object
  const measured = useSignal<string | null>(null);
  const grams = useSignal<Record<string, string>>({});
  const upright = useSignal(false);
  const stride = useSignal(1);
  const allFrames = useSignal(false);
  const starting = useSignal(false);

  const ticked = () =>
    objects.value.filter(({ id }) =>
      picked.value ? picked.value.includes(id) : !active.value || id === active.value.id,
    );
  const measuredId = () => measured.value ?? (ticked()[0] ?? objects.value[0])?.id;
  const height = useRealLength(session, () => ({ name: session.current(measuredId()).name }));
  const ids = ticked().map(({ id }) => id);

  function request(kind: string): Api["ExportRequest"] {
    const weighed = ticked().filter(({ id }) => grams.value[id]?.trim());
    const masses = Object.fromEntries(weighed.map(({ id, name }) => [name, readAmount(grams.value[id], "g") / 1000]));
    const names = ticked().map(({ name }) => name);
    return { kind, names, masses, upright: upright.value, stride: stride.value, all_frames: allFrames.value };
  }

  async function start(kind: string) {
    starting.value = true;
    if (await height.settle()) await queue.run("Starting the export", () => exports.start(request(kind)));
    starting.value = false;
  }

  return (
    <Dialog title="Export" onClose={props.onClose}>
      <div class="chips" role="group" aria-label="Objects to export">
        {objects.value.map(({ id, name, color }) => (
          <label key={id} style={{ accentColor: color }}>
            <input
              type="checkbox"
              checked={ids.includes(id)}
              onChange={() => (picked.value = ids.includes(id) ? ids.filter((each) => each !== id) : [...ids, id])}
            />
            <span>{name}</span>
          </label>
        ))}
        {queue.isBusy.value ? (
          <small class="row">
            <Spinner /> {queue.pending.value[0]}…
          </small>
        ) : (
          !objects.value.length && <p>There is no object to export yet. Click one first.</p>
        )}
      </div>
      {objects.value.length > 0 && (
        <RealLength label="Real height" length={height} onInput={() => (measured.value = measuredId())}>
          <small class="scale">Scale: {scaleInWords(session)}</small>
          Real height of
          <select
            aria-label="Object of that height"
            onChange={(event) => {
              measured.value = event.currentTarget.value;
              height.problem.value = null; // it was about the other object
            }}
          >
            {objects.value.map(({ id, name }) => (
              <option key={id} value={id} selected={id === measuredId()}>
                {name}
              </option>
            ))}
          </select>
        </RealLength>
      )}
      <ul class="kinds">
        {props.kinds.map(({ key, label, suffix, needs_objects }) => {
          const [title, detail] = label.split(": ");
          const lacksObjects = needs_objects && !ids.length && !queue.isBusy.value;
          return (
            <li>
              <button aria-label={label} disabled={starting.value || lacksObjects} onClick={() => start(key)}>
                <Download size={16} />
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
        <label>
          <input type="checkbox" checked={upright.value} onChange={() => (upright.value = !upright.value)} />
          Stand splats upright at the origin
        </label>
        <label>
          Training data and video take one frame in
          <input
            type="number"
            min={1}
            value={stride.value}
            onChange={(event) => (stride.value = Math.max(1, Math.round(event.currentTarget.valueAsNumber) || 1))}
          />
        </label>
        <label>
          <input type="checkbox" checked={allFrames.value} onChange={() => (allFrames.value = !allFrames.value)} />
          Training data keeps blurred frames and near duplicates
        </label>
      </div>
      {ids.length > 0 && (
        <details>
          <summary>Real masses, for simulators</summary>
          <div class="options masses">
            {ticked().map(({ id, name }) => (
              <label key={id}>
                <span>{name}</span>
                <input
                  type="text"
                  inputMode="decimal"
                  aria-label={`Real mass of ${name}`}
                  value={grams.value[id] ?? ""}
                  onInput={(event) => (grams.value = { ...grams.value, [id]: event.currentTarget.value })}
                />
                g
              </label>
            ))}
          </div>
        </details>
      )}
      {exports.list.value.length > 0 && <ExportList exports={exports} kinds={props.kinds} />}
    </Dialog>
  );
}
