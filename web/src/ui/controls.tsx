import type { LucideIcon } from "lucide-preact";
import logo from "./logo.svg";

export const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export const Brand = () => (
  <a class="brand" href="#/" aria-label="GeoSAM-3D: all scenes">
    <img src={logo} alt="" />
    <span>GeoSAM-3D</span>
  </a>
);

export function IconButton(props: {
  icon: LucideIcon;
  label: string;
  shortcut?: string;
  captioned?: boolean;
  pressed?: boolean;
  disabled?: boolean;
  onClick: () => void;
}) {
  return (
    <button
      type="button"
      class={props.captioned ? "icon captioned" : "icon"}
      aria-label={props.label}
      aria-pressed={props.pressed}
      title={props.shortcut ? `${props.label} (${props.shortcut})` : props.label}
      disabled={props.disabled}
      onClick={props.onClick}
    >
      <props.icon size={18} />
      {props.captioned && <span>{props.label}</span>}
    </button>
  );
}

/** One of a few values, side by side. */
export function Choice<T extends string>(props: {
  label: string;
  options: readonly T[];
  value: T | null;
  disabled?: boolean;
  onChange: (value: T) => void;
}) {
  return (
    <div class="choice" role="group" aria-label={props.label}>
      {props.options.map((option) => (
        <button aria-pressed={option === props.value} disabled={props.disabled} onClick={() => props.onChange(option)}>
          {capitalised(option)}
        </button>
      ))}
    </div>
  );
}
