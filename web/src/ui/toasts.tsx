import { signal } from "@preact/signals";
import { CircleAlert, X } from "lucide-preact";
import { IconButton } from "./controls";

const SECONDS = 9;
const message = signal<string | null>(null);
let timer = 0;

export function complain(problem: unknown) {
  message.value = problem instanceof Error ? problem.message : String(problem);
  clearTimeout(timer);
  timer = setTimeout(dismiss, SECONDS * 1000);
}

export function dismiss() {
  message.value = null;
}

export const Toasts = () =>
  message.value && (
    <div class="toast" role="alert">
      <CircleAlert size={18} />
      <span>{message.value}</span>
      <IconButton icon={X} label="Dismiss" onClick={dismiss} />
    </div>
  );
