import type { Api } from "../api";
import type { Upload } from "../start/uploads";
import { duration, percent } from "../ui/numbers";

/** A job in a few words. `upload` is this tab's upload for it. */
export function statusOf(job: Api["JobInfo"], upload?: Upload) {
  if (job.state === "failed" || upload?.error) return "No scene was made";
  if (job.state === "uploading") return upload ? `Uploading, ${percent(upload.share)}` : "Waiting for its files";
  if (job.state === "reading") return "Reading the files";
  if (job.state === "queued") return `In the queue, with ${job.ahead} ahead`;
  if (job.state === "done") return job.seconds === null ? "Ready" : `Ready, after ${duration(job.seconds)}`;
  if (job.task?.amount) return job.task.title;
  const left = job.seconds_left === null ? "working out the time left" : `about ${duration(job.seconds_left)} left`;
  return `${percent(job.share)} done · ${left}`;
}
