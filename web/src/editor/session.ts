/** One open scene: what the server holds, and how this tab looks at it. */
import { batch, computed, signal } from "@preact/signals";
import { answer, client, ServerError, type Api, type Edit } from "../api";
import { complain, dismiss } from "../ui/toasts";

export const TOOLS = ["click", "box", "scribble", "lasso", "crop"] as const;
export const LOOKS = ["highlight", "isolate", "hide", "distance", "confidence"] as const;
export type Tool = (typeof TOOLS)[number];
export type Look = (typeof LOOKS)[number];

/** A mask as the two views draw it. */
export interface Layer {
  key: string;
  color: string;
  active: boolean;
}

const KEPT_MASKS = 300;

export class Session {
  readonly state;
  readonly frame;
  readonly activeName = signal<string | null>(null);
  readonly tool = signal<Tool>("click");
  readonly adding = signal(true);
  readonly look = signal<Look>("highlight");
  readonly playing = signal(false);
  readonly following = signal(false);
  readonly dialog = signal<"export" | "help" | "report" | null>(null);
  /** A suggestion that the pointer is over. */
  readonly previewed = signal<string | null>(null);
  /** What the 3D view was last asked to show. */
  readonly aim = signal<{ ball?: Api["Sphere"] } | null>(null);
  /** What is being waited for, oldest first. */
  readonly pending = signal<string[]>([]);

  readonly objects = computed(() => this.state.value.objects);
  readonly active = computed(() => this.objects.value.find(({ name }) => name === this.activeName.value));
  /** As text, so that what leaves the layers alone, such as a new name, redraws nothing. */
  private layersAsText = computed(() => {
    const chosen = this.active.value;
    const layers = this.objects.value.map(({ name, key, color }) => ({ key, color, active: name === chosen?.name }));
    const previewed = this.previewed.value && [{ key: this.previewed.value, color: "#ffffff", active: true }];
    return JSON.stringify(previewed || layers.sort((a, b) => +a.active - +b.active));
  });
  /** Bottom first. */
  readonly layers = computed((): Layer[] => JSON.parse(this.layersAsText.value));
  readonly keyframe = computed(() => {
    const gap = ({ frame }: Api["KeyframeInfo"]) => Math.abs(frame - this.frame.value);
    return this.info.keyframes.reduce((best, each) => (gap(each) < gap(best) ? each : best));
  });

  private queue = Promise.resolve();
  private masks = new Map<string, Promise<unknown>>();

  constructor(
    readonly id: string,
    readonly info: Api["SceneInfo"],
    objects: Api["Objects"],
  ) {
    this.state = signal(objects);
    this.frame = signal(info.first_frame);
  }

  static async open(scene: string) {
    const params = { path: { scene } };
    const [info, objects] = await Promise.all([
      answer(client.GET("/api/scenes/{scene}", { params })),
      answer(client.GET("/api/scenes/{scene}/objects", { params })),
    ]);
    const session = new Session(scene, info, objects);
    session.enqueue("Getting ready", () => answer(client.POST("/api/scenes/{scene}/prepare", { params })));
    return session;
  }

  get params() {
    return { path: { scene: this.id } };
  }

  /** Takes in what other tabs and programs have saved. */
  refresh = () => this.enqueue(null, () => this.load());

  /** Edits run in order, and `make` is asked only then, so a quick second click goes to the first one's object. */
  edit(make: Edit | ((name: string | null) => Edit | null), doing = "Updating") {
    return this.enqueue(doing, async () => {
      const edit = typeof make === "function" ? make(this.active.value?.name ?? null) : make;
      if (!edit) return;
      const [chosen, frame] = [this.activeName.value, this.frame.value];
      const request = { params: this.params, body: { revision: this.state.value.revision, edit, frame } };
      const { outline, ...objects } = await answer(client.POST("/api/scenes/{scene}/edits", request));
      const touched = objects.objects.find(({ name }) => name === objects.touched);
      if (touched && outline) this.kept(`${touched.key} ${frame}`, async () => outline);
      dismiss();
      batch(() => {
        this.state.value = objects;
        this.previewed.value = null;
        if (this.activeName.value === chosen) this.activeName.value = objects.touched ?? chosen;
        if (!this.active.value) this.letGo();
      });
    });
  }

  draw(mark: Api["Mark"]) {
    this.playing.value = false;
    return this.edit((name) => ({ action: "draw", name, mark }), "Selecting");
  }

  adjust(action: Api["Adjust"]["action"]) {
    this.edit((name) => (name === null ? null : { action, name }));
  }

  setLevel(level: Api["SetLevel"]["level"]) {
    this.edit((name) => (name === null ? null : { action: "level", name, level }), "Selecting");
  }

  /** Lets go of the object, once the edits before are done, so that the next mark starts another. */
  startNew() {
    this.enqueue(null, async () => this.letGo());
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

  private letGo() {
    this.activeName.value = null;
    this.adding.value = true;
    this.look.value = "highlight";
  }

  private async load() {
    const objects = await answer(client.GET("/api/scenes/{scene}/objects", { params: this.params }));
    if (JSON.stringify(objects) !== JSON.stringify({ ...this.state.value, touched: null })) this.state.value = objects;
  }

  private enqueue(doing: string | null, task: () => Promise<unknown>) {
    if (doing) this.pending.value = [...this.pending.value, doing];
    return (this.queue = this.queue.then(async () => {
      try {
        await task();
      } catch (error) {
        complain(error);
        if (error instanceof ServerError && error.status) await this.load().catch(() => {});
      }
      if (doing) this.pending.value = this.pending.value.slice(1);
    }));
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
