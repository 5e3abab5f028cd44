/** This tab's requests, in the order of the user's actions, and whether all that they changed is saved. */
import { computed, signal } from "@preact/signals";
import { ServerError } from "../api";
import { complain } from "../ui/toasts";

interface Change {
  doing: string;
  /** A later change of the same topic takes the place of one that was not saved. */
  topic?: string;
  send: () => Promise<void>;
}

export class Queue {
  /** What is being waited for, oldest first. */
  readonly pending = signal<string[]>([]);
  /** Changes that the server did not get, or could not deal with just then. */
  readonly unsaved = signal<Change[]>([]);
  /** Whether the last change was turned down. */
  readonly refused = signal(false);
  readonly isBusy = computed(() => this.pending.value.length > 0);

  private last: Promise<unknown> = Promise.resolve();

  /** `catchUp` is called after a refusal, since the page may be behind the server. */
  constructor(private catchUp: () => Promise<void>) {}

  /** Runs `task` after all that came before. A failure is shown, and gives undefined. */
  run<T>(doing: string | null, task: () => Promise<T>) {
    if (doing) this.pending.value = [...this.pending.value, doing];
    const result = this.last.then(async () => {
      try {
        return await task();
      } catch (error) {
        complain(error);
        if (error instanceof ServerError && !error.mayPass) await this.catchUp().catch(() => {});
      } finally {
        if (doing) this.pending.value = this.pending.value.slice(1);
      }
    });
    this.last = result;
    return result;
  }

  /** Tells whether the change was saved. */
  async save(change: Change) {
    const saved = await this.run(change.doing, async () => {
      this.refused.value = false;
      if (change.topic) this.unsaved.value = this.unsaved.value.filter(({ topic }) => topic !== change.topic);
      try {
        await change.send();
        return true;
      } catch (error) {
        if (error instanceof ServerError && error.mayPass) this.unsaved.value = [...this.unsaved.value, change];
        else this.refused.value = true;
        throw error;
      }
    });
    return saved ?? false;
  }

  retry = () => this.discard().forEach((change) => this.save(change));

  discard = () => {
    const changes = this.unsaved.value;
    this.unsaved.value = [];
    return changes;
  };
}
