import {
  Box,
  Brush,
  CircleHelp,
  CircleMinus,
  CirclePlus,
  Download,
  Gauge,
  Lasso,
  MousePointerClick,
  Redo2,
  Search,
  SquareDashed,
  Undo2,
} from "lucide-preact";
import { useEffect } from "preact/hooks";
import type { Api } from "../api";
import { Brand, capitalised, Dialog, IconButton } from "../ui/controls";
import { Loading, Spinner, useLoaded } from "../ui/loading";
import { Report } from "../ui/Report";
import { Export } from "./Export";
import { Objects } from "./Objects";
import { ScenePane } from "./ScenePane";
import { Session, TOOLS } from "./session";
import { Help, TOOL_KEYS, useShortcuts } from "./shortcuts";
import { Suggestions } from "./Suggestions";
import { VideoPane } from "./VideoPane";

const ICONS = { click: MousePointerClick, box: SquareDashed, scribble: Brush, lasso: Lasso, crop: Box };
const HINTS = {
  click: "Click to add to it, right-click to remove. Press N for the next object.",
  box: "Drag a box round an object, in either view.",
  scribble: "Draw over an object. Hold Shift to remove.",
  lasso: "Draw round what you want. The lasso takes exactly that, and all that lies behind it.",
  crop: "Drag the box's handles in the 3D view.",
};

export function Editor({ id, config }: { id: string; config: Api["Config"] }) {
  const { data, error } = useLoaded(() => Session.open(id));
  return data ? <Workbench session={data} config={config} /> : <Loading error={error}>Opening the scene</Loading>;
}

function Workbench({ session, config }: { session: Session; config: Api["Config"] }) {
  useShortcuts(session);
  useEffect(() => {
    document.title = `${session.info.title} · GeoSAM-3D`;
    addEventListener("focus", session.refresh);
    return () => removeEventListener("focus", session.refresh);
  }, []);
  const close = () => (session.dialog.value = null);
  return (
    <main class="editor">
      <Header session={session} />
      <Tools session={session} />
      <div class="views">
        <VideoPane session={session} />
        <ScenePane session={session} />
      </div>
      <Status session={session} />
      <aside>
        <Objects session={session} />
        <Suggestions session={session} />
      </aside>
      {session.dialog.value === "help" && <Help onClose={close} />}
      {session.dialog.value === "export" && <Export session={session} kinds={config.exports} onClose={close} />}
      {session.dialog.value === "report" && (
        <Dialog title="Quality report" onClose={close}>
          <Report info={session.info} />
        </Dialog>
      )}
    </main>
  );
}

function Header({ session }: { session: Session }) {
  const { can_undo, can_redo } = session.state.value;
  const travel = (action: "undo" | "redo") => () => session.edit({ action });
  const open = (dialog: Session["dialog"]["value"]) => () => (session.dialog.value = dialog);

  function find(event: SubmitEvent) {
    event.preventDefault();
    const input = (event.currentTarget as HTMLFormElement).querySelector("input")!;
    const text = input.value.trim();
    if (text) session.edit({ action: "find", text }, `Looking for “${text}”. The first search loads a large model`);
    input.blur();
  }

  return (
    <header>
      <Brand />
      <h1>{session.info.title}</h1>
      <form role="search" onSubmit={find}>
        <Search size={16} />
        <input
          id="find"
          type="search"
          maxLength={200}
          autocomplete="off"
          aria-label="Find an object by name"
          placeholder="Find by name, such as “blue mug”"
          onFocus={(event) => event.currentTarget.select()}
          onKeyDown={(event) => event.key === "Escape" && event.currentTarget.blur()}
        />
      </form>
      <IconButton icon={Undo2} label="Undo" shortcut="Ctrl+Z" disabled={!can_undo} onClick={travel("undo")} />
      <IconButton icon={Redo2} label="Redo" shortcut="Ctrl+Y" disabled={!can_redo} onClick={travel("redo")} />
      <IconButton icon={Gauge} label="Quality report" onClick={open("report")} />
      <IconButton icon={CircleHelp} label="Help" shortcut="?" onClick={open("help")} />
      <button class="primary" onClick={open("export")}>
        <Download size={16} /> Export
      </button>
    </header>
  );
}

function Tools({ session: { tool, adding } }: { session: Session }) {
  return (
    <nav aria-label="Tools">
      {TOOLS.map((each) => (
        <IconButton
          captioned
          icon={ICONS[each]}
          label={capitalised(each)}
          shortcut={TOOL_KEYS[each]}
          pressed={tool.value === each}
          onClick={() => (tool.value = each)}
        />
      ))}
      <hr />
      {[true, false].map((adds) => (
        <IconButton
          captioned
          icon={adds ? CirclePlus : CircleMinus}
          label={adds ? "Add" : "Remove"}
          shortcut="X"
          pressed={adding.value === adds}
          onClick={() => (adding.value = adds)}
        />
      ))}
    </nav>
  );
}

function Status({ session: { pending, tool, active } }: { session: Session }) {
  const [doing] = pending.value;
  const starting = tool.value === "click" && !active.value;
  return (
    <footer>
      <span>{starting ? "Click an object in the video or in 3D. Drag the 3D view to orbit." : HINTS[tool.value]}</span>
      <span role="status">
        {doing && <Spinner />} {doing ? `${doing}…` : "Saved"}
      </span>
    </footer>
  );
}
