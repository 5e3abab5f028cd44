import { useSignal } from "@preact/signals";
import { Tags } from "lucide-preact";
import { answer, client, type Api } from "../api";
import { describe, Spinner } from "../ui/loading";
import { useLatest } from "../ui/latest";
import { Thumbnail } from "./details";
import type { Session } from "./session";
import { useTask } from "./Status";

/** The automatic inventory. Pointing at an item shows it in both views, and a click adds it to the objects. */
export function Suggestions({ session }: { session: Session }) {
  const suggestions = useSignal<Api["Suggestions"] | null>(null);
  const failed = useSignal(false);
  const naming = useSignal(false);
  const task = useTask(session, naming.value);
  useLatest(
    () => ({ names: naming.value, objects: session.objects.value }),
    async ({ names }) => {
      const params = { ...session.params, query: { names } };
      try {
        await session.outlined();
        suggestions.value = await answer(client.GET("/api/scenes/{scene}/suggestions", { params }));
      } catch (error) {
        failed.value = true;
        throw error;
      } finally {
        if (names) naming.value = false;
      }
    },
  );

  const { items: found, has_names: wasAsked } = suggestions.value ?? {};
  const isNamed = found?.some((item) => item.label);
  const adopt = (keys: string[]) => session.edit({ action: "adopt", keys });
  const preview = (key: string | null) => () => (session.previewed.value = key);
  return (
    <section aria-label="Found in the scene">
      <header>
        <h2>Found in the scene</h2>
        {!!found?.length && <button onClick={() => adopt(found.map((item) => item.key))}>Add all</button>}
      </header>
      {!found?.length && (
        <p class="empty">
          {found ? "Nothing more was found." : failed.value ? "The list could not be loaded." : "Taking stock…"}
        </p>
      )}
      <ul class="suggestions" onPointerLeave={preview(null)}>
        {found?.map(({ key, label }, at) => (
          <li key={key}>
            <button
              aria-label={`Add ${label ?? `found object ${at + 1}`}`}
              onPointerEnter={preview(key)}
              onFocus={preview(key)}
              onBlur={preview(null)}
              onClick={() => adopt([key])}
            >
              <Thumbnail session={session} mask={key} />
              {label && <small>{label}</small>}
            </button>
          </li>
        ))}
      </ul>
      {isNamed && <small>These names are a model's guesses.</small>}
      {!!found?.length && !isNamed && wasAsked && <small>The model has no name for any of these.</small>}
      {!!found?.length && !isNamed && !wasAsked && (
        <button
          title="The first use downloads a 1.5 GB model."
          disabled={naming.value}
          onClick={() => (naming.value = true)}
        >
          {naming.value ? <Spinner /> : <Tags size={15} />} Guess their names
        </button>
      )}
      {task && <small>{describe(task)}</small>}
    </section>
  );
}
