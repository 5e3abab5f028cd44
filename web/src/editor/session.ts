/** One open scene: what the server holds, and how this tab looks at it. */
import { batch, computed, signal, type Signal } from "@preact/signals";
import { answer, client, retitle, type Api, type Edit, type Point } from "../api";
import { complain } from "../ui/toasts";
import type { Vector } from "../viewer/space";
import { Exports } from "./exports";
import { Queue } from "./queue";

export const TOOLS = ["click", "box", "scribble", "lasso", "crop", "measure"] as const;
export const LOOKS = ["highlight", "isolate", "hide", "distance", "confidence"] as const;
export type Tool = (typeof TOOLS)[number];
export type Look = (typeof LOOKS)[number];

/** A mask as the two views draw it. */
export interface Layer {
  key: string;
  color: string;
  active: boolean;
}

/** The id of the object that some edits are meant for. The first of them fills it, if it makes that object. */
type Target = Signal<string | null>;

const LEVELS = ["part", "object", "group"] as const;
const KEPT_MASKS = 300;

export class Session {
  readonly state;
  readonly frame;
  readonly exports;
  readonly queue = new Queue(() => this.load());
  readonly tool = signal<Tool>("click");
  readonly adding = signal(true);
  readonly look = signal<Look>("highlight");
  readonly playing = signal(false);
  readonly following = signal(false);
  readonly dialog = signal<"export" | "help" | "report" | null>(null);
  /** The key of a suggestion or a size that the pointer is over. */
  readonly previewed = signal<string | null>(null);
  /** What the 3D view was last asked to show. */
  readonly aim = signal<{ ball?: Api["Sphere"] } | null>(null);
  /** The ends of what is being measured, with the frames that they were clicked in. */
  readonly ruler = signal<{ frame: number | null; point: Point; position: Vector }[]>([]);

  private target = signal<Target>(signal(null));
  readonly objects = computed(() => this.state.value.objects);
  readonly active = computed(() => this.find(this.target.value.value));
  /** Which Gaussians the views draw, and so which a mark can be about. */
  readonly shown = computed((): Api["Draw"]["shown"] => {
    const look = this.active.value && this.look.value;
    return look === "isolate" ? "object" : look === "hide" ? "rest" : "all";
  });
  /** As text, so that what leaves the layers alone, such as a new name, redraws nothing. */
  private layersAsText = computed(() => {
    const chosen = this.active.value;
    const layers = this.objects.value.map(({ id, key, color }) => ({ key, color, active: id === chosen?.id }));
    const previewed = this.previewed.value && [{ key: this.previewed.value, color: "#ffffff", active: true }];
    return JSON.stringify(previewed || layers.sort((a, b) => +a.active - +b.active));
  });
  /** Bottom first. */
  readonly layers = computed((): Layer[] => JSON.parse(this.layersAsText.value));
  readonly keyframe = computed(() => {
    const gap = ({ frame }: Api["KeyframeInfo"]) => Math.abs(frame - this.frame.value);
    return this.info.keyframes.reduce((best, each) => (gap(each) < gap(best) ? each : best));
  });

  private masks = new Map<string, Promise<unknown>>();

  constructor(
    readonly id: string,
    readonly info: Api["SceneInfo"],
    objects: Api["Objects"],
  ) {
    this.state = signal(objects);
    this.frame = signal(info.first_frame);
    this.exports = new Exports(id);
  }

  static async open(scene: string) {
    const params = { path: { scene } };
    const [info, objects] = await Promise.all([
      answer(client.GET("/api/scenes/{scene}", { params })),
      answer(client.GET("/api/scenes/{scene}/objects", { params })),
    ]);
    const session = new Session(scene, info, objects);
    session.queue.run("Getting ready", () => answer(client.POST("/api/scenes/{scene}/prepare", { params })));
    session.exports.follow();
    return session;
  }

  get params() {
    return { path: { scene: this.id } };
  }

  paramsOf(key: string) {
    return { path: { scene: this.id, key } };
  }

  find(id: string | null) {
    return this.objects.value.find((object) => object.id === id);
  }

  /** The object as it is now, for a request that was made a while ago. */
  current(id: string) {
    const object = this.find(id);
    if (!object) throw new Error("That object has been deleted, so this was not done.");
    return object;
  }

  /** Later marks go to this object, or with null start another. Those under way keep theirs. */
  choose(id: string | null) {
    batch(() => {
      this.target.value = signal(id);
      if (id === null) this.resetModes();
    });
  }

  /** Takes in what other tabs and programs have saved. */
  refresh = () => {
    this.queue.run(null, () => this.load());
    this.exports.follow();
  };

  /** Edits run in order, and `make` is asked only then, so a quick second click goes to the first one's object. */
  edit(make: Edit | ((object: Api["ObjectInfo"] | null) => Edit | null), doing = "Updating") {
    const target = this.target.value;
    const send = async () => {
      const id = target.value;
      const edit = typeof make === "function" ? make(id === null ? null : this.current(id)) : make;
      if (edit) await this.send(edit, target);
    };
    return this.queue.save({ doing, send });
  }

  /** Sets one property of an object, whichever is chosen by then. */
  change(id: string, property: string, make: (name: string) => Edit) {
    const send = () => this.send(make(this.current(id).name), signal(id));
    return this.queue.save({ doing: "Saving", topic: `${id} ${property}`, send });
  }

  retitle(title: string) {
    const send = () => retitle(this.id, title).then(() => this.load());
    return this.queue.save({ doing: "Saving", topic: "title", send });
  }

  /** What a mark asks of the server, given what is chosen and shown. */
  drawing(mark: Api["Mark"], object = this.active.value ?? null, shown = this.shown.value): Api["Draw"] {
    return { action: "draw", name: object?.name ?? null, mark, shown };
  }

  draw(mark: Api["Mark"]) {
    const shown = this.shown.value;
    return this.edit((object) => this.drawing(mark, object, shown), "Selecting");
  }

  /** Sets one end of the ruler. A third click starts anew. */
  measure(mark: Api["Mark"]) {
    return this.queue.run("Measuring", async () => {
      const request = { params: this.params, body: this.drawing(mark) };
      const position = await answer(client.POST("/api/scenes/{scene}/points", request));
      const end = { frame: typeof mark.on === "number" ? mark.on : null, point: mark.points[0], position };
      this.ruler.value = this.ruler.value.length === 1 ? [...this.ruler.value, end] : [end];
    });
  }

  adjust(action: Api["Adjust"]["action"]) {
    this.edit((object) => object && { action, name: object.name });
  }

  setLevel(level: Api["SetLevel"]["level"]) {
    this.edit((object) => object && { action: "level", name: object.name, level }, "Selecting");
  }

  /** To the next smaller size, or the next larger one. */
  stepLevel(step: -1 | 1) {
    this.edit((object) => {
      const level = object && LEVELS[LEVELS.indexOf(object.level ?? "object") + step];
      return level ? { action: "level", name: object.name, level } : null;
    }, "Selecting");
  }

  step(frames: number) {
    this.frame.value = Math.max(0, Math.min(this.info.frames - 1, this.frame.value + frames));
  }

  outline(key: string, frame: number) {
    const params = { path: { scene: this.id, key, frame } };
    return this.kept(`${key} ${frame}`, () =>
      answer(client.GET("/api/scenes/{scene}/masks/{key}/outlines/{frame}", { params })),
    );
  }

  /** Settles once the chosen object's outline is here. Lesser requests wait, so as not to take its cores. */
  async outlined() {
    const active = this.active.peek();
    if (active) await this.outline(active.key, this.frame.peek()).catch(() => {});
    await new Promise(requestAnimationFrame);
  }

  values(key: string, kind: "bits" | "distance" | "confidence") {
    const options = { params: { path: { scene: this.id, key, kind } }, parseAs: "arrayBuffer" } as const;
    const load = async () =>
      new Uint8Array((await answer(client.GET("/api/scenes/{scene}/masks/{key}/values/{kind}", options)))!);
    return kind === "bits" ? this.kept(key, load) : load();
  }

  /** Shows the scene as the server has it now, for which others may have changed it. */
  takeIn(objects: Api["Objects"]) {
    const chosen = this.active.value;
    if (JSON.stringify(objects) === JSON.stringify({ ...this.state.value, touched: null })) return;
    batch(() => {
      this.state.value = objects;
      if (!chosen || this.active.value) return;
      complain(`“${chosen.name}” was deleted in another tab or program.`);
      this.choose(null);
    });
  }

  private async load() {
    this.takeIn(await answer(client.GET("/api/scenes/{scene}/objects", { params: this.params })));
  }

  private async send(edit: Edit, target: Target) {
    const frame = this.frame.value;
    const request = { params: this.params, body: { revision: this.state.value.revision, edit, frame } };
    const { outline, ...objects } = await answer(client.POST("/api/scenes/{scene}/edits", request));
    const touched = objects.objects.find(({ name }) => name === objects.touched);
    if (touched && outline) this.kept(`${touched.key} ${frame}`, async () => outline);
    batch(() => {
      this.state.value = objects;
      this.previewed.value = null;
      if (touched) target.value = touched.id;
      for (const each of [target, this.target.value]) if (!this.find(each.value)) each.value = null;
      if (!this.active.value) this.resetModes();
    });
  }

  private resetModes() {
    this.adding.value = true;
    this.look.value = "highlight";
  }

  private kept<T>(name: string, load: () => Promise<T>) {
    const loaded = (this.masks.get(name) as Promise<T> | undefined) ?? load();
    this.masks.delete(name);
    this.masks.set(name, loaded);
    loaded.catch(() => this.masks.delete(name));
    if (this.masks.size > KEPT_MASKS) this.masks.delete(this.masks.keys().next().value!);
    return loaded;
  }
}
