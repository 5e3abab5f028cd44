/** The server, typed from its own schema. */
import createClient from "openapi-fetch";
import type { components, paths } from "./schema";

export type Api = components["schemas"];
export type Edit = Api["EditRequest"]["edit"];
export type Point = Api["Pin"]["point"];

const UNREACHABLE = "The app is not answering. Check the connection, and that it is still running.";
const TOO_LARGE = "A proxy in front of the app refused this as too large. Choose less footage, or tell its owner.";
export const client = createClient<paths>();

export class ServerError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }

  /** Whether the same request could succeed later. */
  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** A failed request in plain words. Only the app's own answers hold a message: a proxy's do not. */
export const failure = (status: number, problem?: Api["Problem"] | null) =>
  new ServerError(problem?.message ?? (status === 413 ? TOO_LARGE : UNREACHABLE), status);

/** The data of a request. Every failure becomes a `ServerError`. */
export async function answer<T>(request: Promise<{ data?: T; error?: Api["Problem"]; response: Response }>) {
  const { data, error, response } = await request.catch(() => {
    throw failure(0);
  });
  if (!response.ok) throw failure(response.status, error);
  return data as T;
}

export const pause = (milliseconds: number) => new Promise((resume) => setTimeout(resume, milliseconds));
export const sceneUrl = (scene: string, rest: string) => `/api/scenes/${encodeURIComponent(scene)}/${rest}`;
export const pageOf = (kind: "scene" | "job", id: string) => `#/${kind}/${encodeURIComponent(id)}`;
export const cancelJob = (job: string) => answer(client.DELETE("/api/jobs/{job}", { params: { path: { job } } }));
export const retitle = (scene: string, title: string) =>
  answer(client.PATCH("/api/scenes/{scene}", { params: { path: { scene } }, body: { title } }));
