import { signal } from "@preact/signals";
import { render } from "preact";
import { answer, client } from "./api";
import { Building } from "./building/Building";
import { Editor } from "./editor/Editor";
import { Start } from "./start/Start";
import { Uploads } from "./start/uploads";
import "./styles/base.css";
import "./styles/start.css";
import "./styles/editor.css";
import { openDialogs } from "./ui/Dialog";
import { Loading, useLoaded } from "./ui/loading";
import { Toasts } from "./ui/toasts";

const hash = signal(location.hash);
addEventListener("hashchange", () => (hash.value = location.hash));
// A file that misses the drop zone would replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

function App() {
  const { data: config, error } = useLoaded(() => answer(client.GET("/api/config")));
  const [, kind, encoded] = hash.value.split("/");
  const id = decodeURIComponent(encoded ?? "");
  return (
    <>
      {!config ? (
        <Loading error={error} />
      ) : kind === "scene" ? (
        <Editor key={id} id={id} config={config} />
      ) : kind === "job" ? (
        <Building key={id} id={id} />
      ) : (
        <Start config={config} />
      )}
      <Uploads except={kind === "job" ? id : null} />
      {!openDialogs.value && <Toasts />}
    </>
  );
}

render(<App />, document.body.appendChild(document.createElement("div")));
