// Every request to the service. Paths are relative, so that a proxy may serve it under a prefix.
const STORED_AS = "latentia-key";

export const key = {
  get: () => localStorage.getItem(STORED_AS),
  set: (value) => localStorage.setItem(STORED_AS, value),
  forget: () => localStorage.removeItem(STORED_AS),
};

/** An error with the service's message, and its `status` and `line`. */
export const errorOf = ({ detail, status, line }) => Object.assign(new Error(detail), { status, line });

async function send(url, { json, headers = {}, ...options }) {
  if (json) {
    options = { ...options, method: "POST", body: JSON.stringify(json) };
    headers = { ...headers, "Content-Type": "application/json" };
  }
  const reply = await fetch(url, { ...options, headers }).catch((cause) => {
    throw new Error("The service did not answer. Check that it is running, and try again.", { cause });
  });
  if (reply.ok) return reply;
  const isProblem = reply.headers.get("Content-Type") === "application/problem+json";
  throw errorOf(isProblem ? await reply.json() : { detail: `The reply was ${reply.status} ${reply.statusText}.` });
}

export async function request(path, options = {}) {
  try {
    return await send(`v1/${path}`, { ...options, headers: { Authorization: `Bearer ${key.get()}` } });
  } catch (error) {
    if (error.status === 401) key.forget();
    throw error;
  }
}

export const get = async (path, signal) => (await request(path, { signal })).json();
export const post = async (path, json = {}, signal) => (await request(path, { json, signal })).json();
export const warningsOf = (reply) => JSON.parse(reply.headers.get("Latentia-Warnings") ?? "[]");

export async function signIn(token) {
  const reply = await send("signin", { json: { token } });
  key.set((await reply.json()).key);
}

export async function all(resource, signal) {
  const items = [];
  for (;;) {
    const page = await get(`${resource}?offset=${items.length}`, signal);
    items.push(...page.items);
    if (items.length >= page.total || !page.items.length) return items;
  }
}

/** The data of each server-sent event. EventSource cannot send a key. */
export async function* events(path, signal) {
  const reader = (await request(path, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
  }
}

export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
