import { useEffect } from "preact/hooks";
import { Dialog, openDialogs } from "../ui/Dialog";
import { LOOKS, TOOLS, type Session, type Tool } from "./session";

export const TOOL_KEYS: Record<Tool, string> = {
  click: "C",
  box: "B",
  scribble: "S",
  lasso: "L",
  crop: "K",
  measure: "M",
};

/** Keys, what they do, and how. `which` is the place of the pressed key among the keys. */
const SHORTCUTS: [string[], string, (session: Session, which: number) => unknown][] = [
  [
    TOOLS.map((tool) => TOOL_KEYS[tool]),
    "Click, box, scribble, lasso, crop, measure",
    (s, at) => (s.tool.value = TOOLS[at]),
  ],
  [["X"], "Switch between adding and removing", (s) => (s.adding.value = !s.adding.value)],
  [["N", "Escape"], "Finish this object, and start another", (s) => s.choose(null)],
  [["−", "+"], "Take the smaller part, the larger group", (s, at) => s.stepLevel(at ? 1 : -1)],
  [["G"], "Step through part, object and group", (s) => s.setLevel("next")],
  [["[", "]"], "Shrink, grow", (s, at) => s.adjust(at ? "grow" : "shrink")],
  [["/"], "Find an object by name", () => document.getElementById("find")!.focus()],
  [["Delete"], "Delete the object", (s) => s.adjust("delete")],
  [["Ctrl+Z", "Ctrl+Y"], "Undo, redo", (s, at) => s.edit({ action: at ? "redo" : "undo" })],
  [["1", "2", "3", "4", "5"], "Highlight, isolate, hide, distance, confidence", (s, at) => (s.look.value = LOOKS[at])],
  [
    ["F", "R"],
    "Zoom to the object, reset the view",
    (s, at) => (s.aim.value = at ? {} : { ball: s.active.value?.bounds }),
  ],
  [["Space"], "Play or pause", (s) => (s.playing.value = !s.playing.value)],
  [["←", "→"], "Previous and next frame", (s, at) => s.step(at ? 1 : -1)],
  [["E"], "Export", (s) => (s.dialog.value = "export")],
  [["?"], "Show this help", (s) => (s.dialog.value = "help")],
];
const GESTURES = [
  ["Point", "See what a click would give"],
  ["Click", "Add what is there, in either view"],
  ["Right-click", "Remove what is there"],
  ["Shift", "Hold to remove with any tool"],
  ["Drag", "Orbit in 3D. With a drawing tool, use the middle button"],
  ["Right-drag", "Pan in 3D"],
  ["Scroll", "Zoom in 3D"],
];
const ALIASES: Record<string, string> = {
  " ": "Space",
  ArrowLeft: "←",
  ArrowRight: "→",
  Backspace: "Delete",
  "-": "−",
  "=": "+",
};

function nameOf(event: KeyboardEvent) {
  const key = ALIASES[event.key] ?? (event.key.length === 1 ? event.key.toUpperCase() : event.key);
  // Many layouts type brackets with AltGr, which Windows reports as Ctrl and Alt.
  if (event.altKey) return "[]".includes(key) && !event.metaKey ? key : "";
  if (!event.ctrlKey && !event.metaKey) return key;
  return `Ctrl+${key === "Z" && event.shiftKey ? "Y" : key}`;
}

export function useShortcuts(session: Session) {
  useEffect(() => {
    function press(event: KeyboardEvent) {
      const [name, target] = [nameOf(event), event.target as HTMLElement];
      const isControlsOwn =
        target.matches("input[type=text], input[type=search]") ||
        (target.matches("input[type=range]") && "←→".includes(name)) ||
        (name === "Space" && target.matches("button") && !clicked.has(target));
      const shortcut = SHORTCUTS.find(([keys]) => keys.includes(name));
      if (!shortcut || isControlsOwn || session.dialog.value || openDialogs.value) return;
      event.preventDefault();
      shortcut[2](session, shortcut[0].indexOf(name));
    }
    // Space presses a button that was tabbed to, but not one that only kept the focus from a click.
    const clicked = new Set<Element | null>();
    const listeners = new AbortController();
    const { signal } = listeners;
    addEventListener("keydown", press, { signal });
    addEventListener("pointerup", () => clicked.add(document.activeElement), { signal });
    addEventListener("focusout", () => clicked.clear(), { signal });
    return () => listeners.abort();
  }, []);
}

export function Help({ onClose }: { onClose: () => void }) {
  const rows = [...GESTURES.map(([gesture, text]) => [[gesture], text] as const), ...SHORTCUTS];
  return (
    <Dialog title="Mouse and keyboard" onClose={onClose}>
      <dl class="help">
        {rows.map(([keys, text]) => (
          <div>
            <dt>
              {keys.map((key) => (
                <kbd>{key}</kbd>
              ))}
            </dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
    </Dialog>
  );
}
