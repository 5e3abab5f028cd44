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
  Ruler,
  Search,
  SquareDashed,
  Undo2,
} from "lucide-preact";
import { useEffect } from "preact/hooks";
import type { Api } from "../api";
import { Brand, capitalised, IconButton } from "../ui/controls";
import { Dialog } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { Loading, Spinner, useLoaded } from "../ui/loading";
import { Report } from "../ui/Report";
import { Export } from "./Export";
import { ExportList } from "./ExportList";
import { Objects } from "./Objects";
import { Scale } from "./Scale";
import { ScenePane } from "./ScenePane";
import { Session, TOOLS } from "./session";
import { Help, TOOL_KEYS, useShortcuts } from "./shortcuts";
import { Status } from "./Status";
import { Suggestions } from "./Suggestions";
import { VideoPane } from "./VideoPane";

const ICONS = { click: MousePointerClick, box: SquareDashed, scribble: Brush, lasso: Lasso, crop: Box, measure: Ruler };

export function Editor({ id, config }: { id: string; config: Api["Config"] }) {
  const { data, error } = useLoaded(() => Session.open(id));
  return data ? <Workbench session={data} config={config} /> : <Loading error={error}>Opening the scene</Loading>;
}

function Workbench({ session, config }: { session: Session; config: Api["Config"] }) {
  useShortcuts(session);
  useEffect(() => {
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
        <Notices session={session} />
        <Objects session={session} />
        <Exported session={session} kinds={config.exports} />
        <Scale session={session} />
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
  const { can_undo, can_redo, title } = session.state.value;
  useEffect(() => void (document.title = `${title} · GeoSAM-3D`), [title]);
  const travel = (action: "undo" | "redo") => () => session.edit({ action });
  const open = (dialog: Session["dialog"]["value"]) => () => (session.dialog.value = dialog);

  function find(event: SubmitEvent) {
    event.preventDefault();
    const input = (event.currentTarget as HTMLFormElement).querySelector("input")!;
    const text = input.value.trim();
    if (text) session.edit({ action: "find", text }, `Looking for “${text}”`);
    input.blur();
  }

  return (
    <header>
      <Brand />
      <h1 aria-label={title}>
        <Field label="Scene name" title="Click to rename" value={title} save={(title) => session.retitle(title)} />
      </h1>
      <form role="search" onSubmit={find}>
        <Search size={16} />
        <input
          id="find"
          type="search"
          maxLength={200}
          autocomplete="off"
          aria-label="Find an object by name"
          placeholder="Find by name: “blue mug”"
          onFocus={(event) => event.currentTarget.select()}
          onKeyDown={(event) => event.key === "Escape" && event.currentTarget.blur()}
        />
      </form>
      <IconButton icon={Undo2} label="Undo" shortcut="Ctrl+Z" disabled={!can_undo} onClick={travel("undo")} />
      <IconButton icon={Redo2} label="Redo" shortcut="Ctrl+Y" disabled={!can_redo} onClick={travel("redo")} />
      <IconButton icon={Gauge} label="Quality report" onClick={open("report")} />
      <IconButton icon={CircleHelp} label="Help" shortcut="?" onClick={open("help")} />
      <button class="primary" onClick={open("export")}>
        {session.exports.isBusy.value ? <Spinner /> : <Download size={16} />} Export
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

const Notices = ({ session }: { session: Session }) =>
  session.state.value.notices.map((notice) => <p class="note warning">{notice}</p>);

const Exported = ({ session: { exports }, kinds }: { session: Session; kinds: Api["ExportChoice"][] }) =>
  exports.list.value.length > 0 && (
    <section aria-label="Exports">
      <header>
        <h2>Exports</h2>
      </header>
      <ExportList exports={exports} kinds={kinds} />
    </section>
  );
