import { Download, Trash2, X } from "lucide-preact";
import type { Api } from "../api";
import { IconButton } from "../ui/controls";
import { describe } from "../ui/loading";
import { fileSize } from "../ui/numbers";
import { isPending, type Exports } from "./exports";

function progressOf({ state, task }: Api["ExportInfo"]) {
  return state === "queued" ? "Waiting for its turn" : task ? describe(task) : "Working on it";
}

export function ExportList({ exports, kinds }: { exports: Exports; kinds: Api["ExportChoice"][] }) {
  return (
    <ul class="exports">
      {exports.problem.value && <li class="note warning">{exports.problem.value}</li>}
      {exports.list.value.map((each) => {
        const title = each.file ?? kinds.find(({ key }) => key === each.kind)?.label ?? each.kind;
        return (
          <li key={each.id} data-state={each.state}>
            <div>
              {each.file ? (
                <a href={exports.linkTo(each.id)} download={each.file}>
                  <Download size={14} /> <b>{title}</b> <small>{fileSize(each.bytes)}</small>
                </a>
              ) : (
                <b>{title}</b>
              )}
              {!each.file && <small class="names">{each.names.join(", ")}</small>}
              {isPending(each) && (
                <>
                  {each.task?.share ? <progress value={each.task.share} /> : <progress key="unknown" />}
                  <small>{progressOf(each)}</small>
                </>
              )}
              {each.error && <small class="bad">{each.error}</small>}
              {each.notices.map((notice) => (
                <small>{notice}</small>
              ))}
            </div>
            <IconButton
              icon={isPending(each) ? X : Trash2}
              label={`${isPending(each) ? "Cancel" : "Delete"} the export ${title}`}
              onClick={() => exports.remove(each.id)}
            />
          </li>
        );
      })}
    </ul>
  );
}
