import { Expand, Plus, Shrink, Trash2 } from "lucide-preact";
import type { Api } from "../api";
import { IconButton } from "../ui/controls";
import { Field } from "../ui/Field";
import { percent } from "../ui/numbers";
import { Observed, Sizes, Thumbnail } from "./details";
import type { Session } from "./session";

export function Objects({ session }: { session: Session }) {
  const objects = session.objects.value;
  return (
    <section aria-label="Objects">
      <header>
        <h2>Objects</h2>
        <button title="New object (N)" disabled={!session.active.value} onClick={() => session.choose(null)}>
          <Plus size={15} /> New object
        </button>
      </header>
      {!objects.length && <p class="empty">Click something in the video or in 3D, or type its name above.</p>}
      <ul class="objects">
        {objects.map((object) =>
          object === session.active.value ? (
            <Chosen key={object.id} session={session} object={object} />
          ) : (
            <li key={object.id} style={{ "--color": object.color }}>
              <button class="summary" onClick={() => session.choose(object.id)}>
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

function Chosen({ session, object }: { session: Session; object: Api["ObjectInfo"] }) {
  const { id } = object;
  const categories = new Set(session.objects.value.map(({ category }) => category));

  return (
    <li class="chosen" aria-current="true" style={{ "--color": object.color }}>
      <div class="summary">
        <Thumbnail session={session} mask={object.key} />
        <div>
          <Field
            label="Name"
            title="Click to rename"
            value={object.name}
            save={(new_name) => session.change(id, "name", (name) => ({ action: "rename", name, new_name }))}
          />
          <small>{object.gaussians.toLocaleString("en")} Gaussians</small>
        </div>
        <input
          type="color"
          class="swatch"
          aria-label="Colour"
          title="Colour"
          value={object.color}
          onChange={({ currentTarget: { value: color } }) =>
            session.change(id, "color", (name) => ({ action: "recolor", name, color }))
          }
        />
      </div>
      <div class="category">
        <small>Category</small>
        <Field
          label="Category"
          title="Its class in training sets. Leave it empty to follow the name."
          value={object.category}
          list="categories"
          mayBeEmpty
          save={(text) =>
            session.change(id, "category", (name) => ({ action: "category", name, category: text || null }))
          }
        />
        <datalist id="categories">
          {[...categories].map((category) => (
            <option value={category} />
          ))}
        </datalist>
      </div>
      {object.level && <Sizes session={session} mask={object.key} />}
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
