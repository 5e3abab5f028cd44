/** A scene's exports. They are the server's, so closing the dialog or the page loses none. */
import { computed, signal } from "@preact/signals";
import { answer, client, pause, sceneUrl, ServerError, type Api } from "../api";
import { complain } from "../ui/toasts";

const POLL_MILLISECONDS = 300;
export const isPending = ({ state }: Api["ExportInfo"]) => state === "queued" || state === "running";

export class Exports {
  readonly list = signal<Api["ExportInfo"][]>([]);
  /** Why the list may be out of date. */
  readonly problem = signal<string | null>(null);
  readonly isBusy = computed(() => this.list.value.some(isPending));

  /** Those that this tab started, which download when they are done. */
  private awaited = new Set<string>();
  private following = false;

  constructor(private scene: string) {}

  async start(body: Api["ExportRequest"]) {
    const params = { path: { scene: this.scene } };
    const started = await answer(client.POST("/api/scenes/{scene}/exports", { params, body }));
    this.list.value = [started, ...this.list.value.filter(({ id }) => id !== started.id)];
    this.awaited.add(started.id);
    void this.follow();
  }

  /** Cancels an export, or deletes its file. */
  remove(id: string) {
    const params = { path: { scene: this.scene, export: id } };
    answer(client.DELETE("/api/scenes/{scene}/exports/{export}", { params })).then(() => this.poll(), complain);
  }

  linkTo = (id: string) => sceneUrl(this.scene, `exports/${id}`);

  /** Polls for as long as something is under way. */
  async follow() {
    if (this.following) return;
    this.following = true;
    while ((await this.poll()) && (this.awaited.size || this.isBusy.value)) await pause(POLL_MILLISECONDS);
    this.following = false;
  }

  /** Tells whether it is worth asking again. */
  private async poll() {
    const [awaited, before] = [[...this.awaited], this.list.value];
    try {
      const list = await answer(client.GET("/api/scenes/{scene}/exports", { params: { path: { scene: this.scene } } }));
      this.problem.value = null;
      if (this.list.value === before) this.list.value = list; // or else something newer came meanwhile
      for (const id of awaited)
        this.deliver(
          id,
          list.find((each) => each.id === id),
        );
      return true;
    } catch (error) {
      this.problem.value = (error as Error).message;
      return (error as ServerError).mayPass;
    }
  }

  private deliver(id: string, found?: Api["ExportInfo"]) {
    if ((found && isPending(found)) || !this.awaited.delete(id)) return;
    if (found?.error) complain(`The export failed. ${found.error}`);
    if (found?.file)
      Object.assign(document.createElement("a"), { href: this.linkTo(id), download: found.file }).click();
  }
}
