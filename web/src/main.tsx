import { signal } from "@preact/signals";
import { render } from "preact";
import { answer, client, type Api } from "./api";
import { Building } from "./building/Building";
import { Editor } from "./editor/Editor";
import { Start } from "./start/Start";
import "./styles/base.css";
import "./styles/start.css";
import "./styles/editor.css";
import { Loading, useLoaded } from "./ui/loading";
import { Toasts } from "./ui/toasts";

const hash = signal(location.hash);
addEventListener("hashchange", () => (hash.value = location.hash));
// A file that misses the drop zone would replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

function Page({ config }: { config: Api["Config"] }) {
  const [, kind, encoded] = hash.value.split("/");
  const id = decodeURIComponent(encoded ?? "");
  if (kind === "scene") return <Editor key={id} id={id} config={config} />;
  if (kind === "job") return <Building key={id} id={id} />;
  return <Start config={config} />;
}

function App() {
  const config = useLoaded(() => answer(client.GET("/api/config")));
  return (
    <>
      {config.data ? <Page config={config.data} /> : <Loading error={config.error} />}
      <Toasts />
    </>
  );
}

render(<App />, document.body.appendChild(document.createElement("div")));
