/** The server, typed from its own schema. */
import createClient from "openapi-fetch";
import type { components, paths } from "./schema";

export type Api = components["schemas"];
export type Edit = Api["EditRequest"]["edit"];
export type Point = Api["Pin"]["point"];

export const UNREACHABLE = "The app is not answering. Check that it is still running, then try again.";
export const client = createClient<paths>();

export class ServerError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** The data of a request. Every failure becomes a `ServerError` in plain words. */
export async function answer<T>(request: Promise<{ data?: T; error?: Api["Problem"]; response: Response }>) {
  const { data, error, response } = await request.catch(() => {
    throw new ServerError(UNREACHABLE, 0);
  });
  if (!response.ok) throw new ServerError(error?.message ?? UNREACHABLE, response.status);
  return data as T;
}

export const sceneUrl = (scene: string, rest: string) => `/api/scenes/${encodeURIComponent(scene)}/${rest}`;
export const pageOf = (kind: "scene" | "job", id: string) => `#/${kind}/${encodeURIComponent(id)}`;
export const cancelJob = (job: string) => answer(client.DELETE("/api/jobs/{job}", { params: { path: { job } } }));
