import { Expand, Plus, Shrink, Trash2 } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { answer, client, sceneUrl, type Api } from "../api";
import { Choice, IconButton, percent } from "../ui/controls";
import type { Session } from "./session";

const LEVELS = ["part", "object", "group"] as const;

export function Thumbnail({ session, mask }: { session: Session; mask: string }) {
  const [source, setSource] = useState<string>();
  useEffect(() => {
    let current = true;
    void session.outlined().then(() => current && setSource(sceneUrl(session.id, `masks/${mask}/thumbnail`)));
    return () => void (current = false);
  }, [session, mask]);
  return <img class="thumbnail" src={source} alt="" loading="lazy" />;
}

/** How much of the object was filmed. It is a hint, so it waits for the outline and keeps quiet if it fails. */
function Observed({ session, mask }: { session: Session; mask: string }) {
  const [sentence, setSentence] = useState<string | null>();
  useEffect(() => {
    let current = true;
    const params = { path: { scene: session.id, key: mask } };
    void session
      .outlined()
      .then(() => (current ? answer(client.GET("/api/scenes/{scene}/masks/{key}/observed", { params })) : null))
      .catch(() => null)
      .then((observed) => current && setSentence(observed?.sentence));
    return () => void (current = false);
  }, [session, mask]);
  return sentence ? <small class="observed">{sentence}</small> : null;
}

export function Objects({ session }: { session: Session }) {
  const objects = session.objects.value;
  return (
    <section aria-label="Objects">
      <header>
        <h2>Objects</h2>
        <button title="New object (N)" disabled={!session.active.value} onClick={() => session.startNew()}>
          <Plus size={15} /> New object
        </button>
      </header>
      {!objects.length && <p class="empty">Click something in the video or in 3D, or type its name above.</p>}
      <ul class="objects">
        {objects.map((object) =>
          object === session.active.value ? (
            <Chosen key={object.name} session={session} object={object} />
          ) : (
            <li key={object.name} style={{ "--color": object.color }}>
              <button class="summary" onClick={() => (session.activeName.value = object.name)}>
                <Thumbnail session={session} mask={object.key} />
                <div>
                  <b>{object.name}</b>
                  <small>{object.gaussians.toLocaleString("en")} Gaussians</small>
                </div>
                <i class="swatch" />
              </button>
            </li>
          ),
        )}
      </ul>
    </section>
  );
}

/** Text that is saved on Enter or on leaving it, and put back on Escape. */
function Field(props: { label: string; title: string; value: string; list?: string; save: (text: string) => unknown }) {
  const [typed, setTyped] = useState<string | null>(null);

  async function save() {
    if (typed !== null && typed.trim() !== props.value) await props.save(typed.trim());
    setTyped(null);
  }

  return (
    <input
      type="text"
      aria-label={props.label}
      title={props.title}
      list={props.list}
      maxLength={200}
      value={typed ?? props.value}
      onFocus={(event) => event.currentTarget.select()}
      onInput={(event) => setTyped(event.currentTarget.value)}
      onBlur={save}
      onKeyDown={({ key, currentTarget }) => {
        if (key === "Escape") setTyped(null);
        if (key === "Escape" || key === "Enter") setTimeout(() => currentTarget.blur());
      }}
    />
  );
}

function Chosen({ session, object }: { session: Session; object: Api["ObjectInfo"] }) {
  const { name } = object;
  const categories = new Set(session.objects.value.map(({ category }) => category));

  return (
    <li class="chosen" aria-current="true" style={{ "--color": object.color }}>
      <div class="summary">
        <Thumbnail session={session} mask={object.key} />
        <div>
          <Field
            label="Name"
            title="Click to rename"
            value={name}
            save={(new_name) => new_name && session.edit({ action: "rename", name, new_name })}
          />
          <small>{object.gaussians.toLocaleString("en")} Gaussians</small>
        </div>
        <input
          type="color"
          class="swatch"
          aria-label="Colour"
          title="Colour"
          value={object.color}
          onChange={(event) => session.edit({ action: "recolor", name, color: event.currentTarget.value })}
        />
      </div>
      <div class="category">
        <small>Category</small>
        <Field
          label="Category"
          title="Its class in training sets. Leave it empty to follow the name."
          value={object.category}
          list="categories"
          save={(category) => session.edit({ action: "category", name, category: category || null })}
        />
        <datalist id="categories">
          {[...categories].map((category) => (
            <option value={category} />
          ))}
        </datalist>
      </div>
      <Choice
        label="How much to take (G)"
        options={LEVELS}
        value={object.level}
        disabled={!object.level}
        onChange={(level) => session.setLevel(level)}
      />
      <div class="row">
        <small class="confidence">
          Confidence <b>{percent(object.confidence)}</b>
        </small>
        <IconButton icon={Shrink} label="Shrink" shortcut="[" onClick={() => session.adjust("shrink")} />
        <IconButton icon={Expand} label="Grow" shortcut="]" onClick={() => session.adjust("grow")} />
        <IconButton
          icon={Trash2}
          label="Delete the object"
          shortcut="Delete"
          onClick={() => session.adjust("delete")}
        />
      </div>
      <Observed session={session} mask={object.key} />
      {object.doubt && <p class="note warning">{object.doubt}</p>}
    </li>
  );
}
