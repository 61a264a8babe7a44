// The server holds all that lasts. This keeps a copy of it, and tells the views when it changes.

import { toast } from "./dom.js";

export const app = {
  names: [],
  state: null,
  view: "photos",
  activeClass: null,
  offline: false,
  stepped: null, // what the last undo or redo touched, which stays marked until the user does something else
  moved: null, // a threshold until the server has it, with the id of its class, or null for the common one
};
export const classOf = (id) => app.state.classes.find((entry) => entry.id === id);

export function thresholdOf(id) {
  const own = classOf(id)?.threshold, owner = own == null ? null : id;
  return app.moved?.owner === owner ? app.moved.threshold : (own ?? app.state.threshold);
}

const listeners = [];
export const onChange = (listener) => listeners.push(listener);
export const changed = () => app.state && listeners.forEach((listener) => listener());

export async function request(path, method = "GET", body = undefined) {
  let reply;
  try {
    reply = await fetch(`api/${path}`, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
  } catch {
    throw new Error(method === "GET" ? "The server does not answer." : "Not saved: the server does not answer.");
  }
  const content = reply.status === 204 ? null : await reply.json().catch(() => null);
  if (!reply.ok) throw new Error(sentence(content?.error ?? `the server failed (${reply.status}); see its terminal`));
  if (content?.reopened) toast("The photo is no longer complete, so that no object becomes background. C marks it again.", "notice");
  return content;
}

const sentence = (text) => text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));

let lastWrite = Promise.resolve();

// One at a time, so that quick keys reach the server in their order.
export function inTurn(send) {
  const done = lastWrite.then(send);
  lastWrite = done.catch(() => null);
  return done.finally(refresh);
}

export const write = (path, method, body) => inTurn(() => request(path, method, body));
export const written = () => lastWrite;

let lastRefresh = Promise.resolve();

export function refresh() {
  lastRefresh = lastRefresh.then(async () => {
    const wasOffline = app.offline;
    let state = null;
    try {
      state = await request(`state?known=${app.state?.stamp ?? ""}`);
      app.offline = false;
    } catch {
      app.offline = true;
    }
    if (state) {
      app.state = state;
      if (!classOf(app.activeClass)) app.activeClass = state.classes[0]?.id ?? null;
    }
    if (state || wasOffline !== app.offline) changed();
  }).catch(reportError);
  return lastRefresh;
}

export async function keepFresh() {
  for (;;) {
    await refresh();
    const pause = document.hidden || app.offline ? 2000 : app.state?.learning ? 60 : 250;
    await new Promise((resume) => setTimeout(resume, pause));
  }
}
