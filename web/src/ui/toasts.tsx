import { signal } from "@preact/signals";
import { CircleAlert, X } from "lucide-preact";
import { IconButton } from "./controls";

const SECONDS = 20;
const MOST = 3;
const toasts = signal<{ message: string }[]>([]);

/** Shows a failure for a while. Nothing that succeeds later takes it away. */
export function complain(problem: unknown) {
  const toast = { message: problem instanceof Error ? problem.message : String(problem) };
  toasts.value = [...toasts.peek().filter(({ message }) => message !== toast.message), toast].slice(-MOST);
  setTimeout(() => dismiss(toast), SECONDS * 1000);
}

function dismiss(toast: object) {
  toasts.value = toasts.value.filter((each) => each !== toast);
}

export const Toasts = () => (
  <div class="toasts">
    {toasts.value.map((toast) => (
      <div class="toast" role="alert" key={toast.message}>
        <CircleAlert size={18} />
        <span>{toast.message}</span>
        <IconButton icon={X} label="Dismiss" onClick={() => dismiss(toast)} />
      </div>
    ))}
  </div>
);
