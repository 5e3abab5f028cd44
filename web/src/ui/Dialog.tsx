import { signal } from "@preact/signals";
import { X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { IconButton } from "./controls";
import { Toasts } from "./toasts";

/** While one is open it takes the keys, and shows the toasts, which it would otherwise cover. */
export const openDialogs = signal(0);

export function Dialog(props: { title: string; onClose: () => void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    dialog.current!.showModal();
    openDialogs.value++;
    return () => void openDialogs.value--;
  }, []);
  return (
    <dialog
      ref={dialog}
      aria-labelledby={heading}
      onClose={props.onClose}
      onPointerDown={(event) => event.target === dialog.current && props.onClose()}
    >
      <div>
        <header>
          <h2 id={heading}>{props.title}</h2>
          <IconButton icon={X} label="Close" onClick={props.onClose} />
        </header>
        {props.children}
      </div>
      <Toasts />
    </dialog>
  );
}

/** Asks before something that cannot be undone. */
export function Confirm(props: {
  title: string;
  no: string;
  yes: string;
  onYes: () => void;
  onClose: () => void;
  children: string;
}) {
  return (
    <Dialog title={props.title} onClose={props.onClose}>
      <p>{props.children}</p>
      <footer>
        <button onClick={props.onClose}>{props.no}</button>
        <button
          class="danger"
          onClick={() => {
            props.onClose();
            props.onYes();
          }}
        >
          {props.yes}
        </button>
      </footer>
    </Dialog>
  );
}
