import { useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";

/** Text that is saved on Enter or on leaving it, and put back on Escape. If saving fails, it stays as it was typed. */
export function Field(props: {
  label: string;
  title: string;
  value: string;
  list?: string;
  focused?: boolean;
  mayBeEmpty?: boolean;
  save: (text: string) => Promise<boolean>;
}) {
  const typed = useSignal<string | null>(null);
  const failed = useSignal(false);
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => void (props.focused && input.current!.focus()), []);
  useLayoutEffect(() => void (failed.value && forget()), [props.value]); // a later try went through

  function forget() {
    typed.value = null;
    failed.value = false;
  }

  async function save() {
    const [sent, text] = [typed.value, typed.value?.trim()];
    if (text === undefined || text === props.value || !(text || props.mayBeEmpty)) return forget();
    if (!(await props.save(text))) failed.value = true;
    else if (typed.value === sent) forget();
  }

  return (
    <input
      ref={input}
      type="text"
      aria-label={props.label}
      aria-invalid={failed.value}
      title={failed.value ? "Not saved. Press Enter to try again, or Escape to put it back." : props.title}
      list={props.list}
      maxLength={200}
      value={typed.value ?? props.value}
      onFocus={(event) => event.currentTarget.select()}
      onInput={(event) => (typed.value = event.currentTarget.value)}
      onBlur={save}
      onKeyDown={({ key, currentTarget, isComposing }) => {
        if (isComposing) return;
        if (key === "Escape") forget();
        if (key === "Escape" || key === "Enter") currentTarget.blur();
      }}
    />
  );
}
