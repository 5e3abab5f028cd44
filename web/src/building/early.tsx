/** Objects that are clicked and named in the video while the scene is being made. */
import { signal, useSignal } from "@preact/signals";
import { Trash2 } from "lucide-preact";
import { answer, client, type Api } from "../api";
import { IconButton } from "../ui/controls";
import { Field } from "../ui/Field";
import { useLatest } from "../ui/latest";
import { complain } from "../ui/toasts";
import { Frame, loadPicture, Pin, pointOf, Scrubber } from "../ui/video";

export class EarlyObjects {
  readonly list;
  /** The one whose name is asked for. */
  newest: string | null = null;
  /** Settles once all changes so far have been answered. */
  saved: Promise<unknown> = Promise.resolve();

  constructor(
    private job: string,
    list: Api["EarlyObject"][],
  ) {
    this.list = signal(list);
  }

  add(click: Api["EarlyClick"]) {
    const id = (this.newest = crypto.getRandomValues(new Uint32Array(2)).join("_"));
    this.save(() => {
      const taken = this.list.value.map(({ name }) => name);
      let number = 1;
      while (taken.includes(`object ${number}`)) number++;
      return { id, name: `object ${number}`, click };
    });
  }

  /** Tells whether the server took it. */
  save(make: () => Api["EarlyObject"]) {
    const saved = this.saved.then(async () => {
      const request = { params: { path: { job: this.job } }, body: make() };
      const list = await answer(client.POST("/api/jobs/{job}/objects", request)).catch(complain);
      if (list) this.list.value = list;
      return !!list;
    });
    this.saved = saved;
    return saved;
  }
}

export function EarlyVideo({ job, early }: { job: Api["JobInfo"]; early: EarlyObjects }) {
  const frame = useSignal(Math.floor(job.frames / 2));
  const shown = useSignal<{ frame: number; picture: HTMLImageElement } | null>(null);
  useLatest(
    () => frame.value,
    async (frame) => {
      shown.value = { frame, picture: await loadPicture(`/api/jobs/${job.id}/frames/${frame}`) };
    },
  );
  const objects = early.list.value;
  return (
    <section class="pane video" aria-label="Video">
      <div class="screen">
        <Frame {...shown.value}>
          <div
            class="sketch"
            onClick={(event) => shown.value && early.add({ frame: shown.value.frame, point: pointOf(event) })}
          >
            {objects.map(
              ({ name, click }) =>
                click!.frame === shown.value?.frame && (
                  <Pin point={click!.point} positive>
                    <span>{name}</span>
                  </Pin>
                ),
            )}
          </div>
        </Frame>
        {!objects.length && <p class="hint">Meanwhile, click objects and name them. They become 3D with the scene.</p>}
      </div>
      <div class="bar">
        <Scrubber frame={frame} frames={job.frames} marked={objects.map(({ click }) => click!.frame)} />
      </div>
    </section>
  );
}

export function EarlyList({ early }: { early: EarlyObjects }) {
  if (!early.list.value.length) return null;
  return (
    <section class="early" aria-label="Your objects">
      <h2>Your objects</h2>
      {early.list.value.map((object) => (
        <div class="row" key={object.id}>
          <Field
            label="Name"
            title="Click to rename"
            value={object.name}
            focused={object.id === early.newest}
            save={(name) => early.save(() => ({ ...object, name }))}
          />
          <small>frame {object.click!.frame}</small>
          <IconButton
            icon={Trash2}
            label={`Delete ${object.name}`}
            onClick={() => early.save(() => ({ ...object, click: null }))}
          />
        </div>
      ))}
    </section>
  );
}
