// Asking again for pictures that did not arrive.

import { app, onChange } from "./server.js";

const FIRST_PAUSE = 1000, LONGEST_PAUSE = 60_000; // it grows, since a damaged photo fails every time
const pauses = new WeakMap();
let wasOffline = false;

function retry(picture) {
  if (picture.isConnected && picture.complete && !picture.naturalWidth) picture.setAttribute("src", picture.getAttribute("src"));
}

document.addEventListener("error", ({ target }) => {
  if (!(target instanceof HTMLImageElement)) return;
  const pause = pauses.get(target) ?? FIRST_PAUSE;
  pauses.set(target, Math.min(2 * pause, LONGEST_PAUSE));
  setTimeout(() => app.offline || retry(target), pause);
}, { capture: true });

onChange(() => {
  if (wasOffline && !app.offline) document.querySelectorAll("img[src]").forEach(retry);
  wasOffline = app.offline;
});
