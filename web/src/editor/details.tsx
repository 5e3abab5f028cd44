/** What follows from a mask, and is fetched after its outline. */
import { useEffect, useState } from "preact/hooks";
import { answer, client, sceneUrl } from "../api";
import { capitalised } from "../ui/controls";
import type { Session } from "./session";

/** Undefined until it is here for this very mask, and null if it cannot be had. */
function useDetail<T>(session: Session, mask: string, load: () => T | Promise<T>) {
  const [loaded, setLoaded] = useState<{ mask: string; detail: T | null }>();
  useEffect(() => {
    let current = true;
    void session
      .outlined()
      .then(() => (current ? load() : null))
      .catch(() => null)
      .then((detail) => current && setLoaded({ mask, detail }));
    return () => void (current = false);
  }, [session, mask]);
  return loaded?.mask === mask ? loaded.detail : undefined;
}

export function Thumbnail({ session, mask }: { session: Session; mask: string }) {
  const source = useDetail(session, mask, () => sceneUrl(session.id, `masks/${mask}/thumbnail`));
  return source ? <img class="thumbnail" src={source} alt="" loading="lazy" /> : <i class="thumbnail" />;
}

/** How much of the object was filmed. */
export function Observed({ session, mask }: { session: Session; mask: string }) {
  const params = session.paramsOf(mask);
  const observed = useDetail(session, mask, () =>
    answer(client.GET("/api/scenes/{scene}/masks/{key}/observed", { params })),
  );
  return observed?.sentence ? <small class="observed">{observed.sentence}</small> : null;
}

/** The part, the object and the group, as far as there are such. Pointing at one shows it in both views. */
export function Sizes({ session, mask }: { session: Session; mask: string }) {
  const params = session.paramsOf(mask);
  const sizes = useDetail(session, mask, () => answer(client.GET("/api/scenes/{scene}/masks/{key}/sizes", { params })));
  const preview = (key: string | null) => () => (session.previewed.value = key);
  const chosen = sizes?.findIndex(({ key }) => key === mask) ?? -1;
  useEffect(() => () => void preview(null)(), []);
  return (
    <div class="sizes" role="group" aria-label="Sizes" aria-busy={sizes === undefined} onPointerLeave={preview(null)}>
      {sizes?.map(({ level, key }, at) => (
        <button
          key={level}
          aria-pressed={at === chosen}
          onPointerEnter={preview(at === chosen ? null : key)}
          onClick={() => session.setLevel(level)}
        >
          <Thumbnail session={session} mask={key} />
          <small>
            {capitalised(level)}
            {chosen >= 0 && Math.abs(at - chosen) === 1 && <kbd aria-hidden="true">{at < chosen ? "−" : "+"}</kbd>}
          </small>
        </button>
      ))}
      {sizes?.length === 1 && <small>No smaller part or larger group was found.</small>}
      {sizes === undefined && <small>Looking for its other sizes…</small>}
      {sizes === null && <small>Its other sizes could not be loaded.</small>}
    </div>
  );
}
