// The row of thumbnails. Only those in sight exist, so its cost does not grow with the folder.

import { $, make } from "./dom.js";
import { open } from "./photo.js";
import { app, onChange } from "./server.js";

const PITCH = 82, MARKS = { complete: "✓ ", outdated: "✓? " };
const strip = $("#strip"), buttons = new Map();
let centred = null, timer = null;

function thumbnail(index) {
  const name = app.names[index];
  const picture = make("img", { src: `api/photos/${index}/picture?side=160`, alt: name });
  const attributes = { "data-do": "openPhoto", "data-photo": index, title: name, style: { left: `${6 + index * PITCH}px` } };
  return strip.firstChild.appendChild(make("button", attributes, picture, make("span")));
}

function render() {
  const first = Math.floor(strip.scrollLeft / PITCH);
  const last = Math.min(app.names.length - 1, first + Math.ceil(strip.clientWidth / PITCH));
  for (let index = first; index <= last; index++) if (!buttons.has(index)) buttons.set(index, thumbnail(index));
  for (const [index, button] of buttons) {
    const [boxes, complete, outdated] = app.state.answered[index] ?? [];
    const kind = complete ? "complete" : outdated ? "outdated" : "";
    button.setAttribute("aria-current", index === open.index);
    Object.assign(button.lastChild, { hidden: !boxes && !kind, className: kind, textContent: `${MARKS[kind] ?? ""}${boxes}` });
    if (index < first - 20 || index > last + 20) {
      button.remove();
      buttons.delete(index);
    }
  }
}

onChange(() => {
  if (app.view !== "photos") return;
  strip.firstChild.style.width = `${8 + app.names.length * PITCH}px`;
  const left = open.index * PITCH - strip.scrollLeft;
  if (centred !== open.index && (left < 0 || left > strip.clientWidth - 2 * PITCH)) strip.scrollLeft += left - strip.clientWidth / 2;
  centred = open.index;
  if (!timer) render();
});

// Each thumbnail costs the server a whole photo's decoding, so none is asked for in passing.
function renderAtRest() {
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = null;
    if (app.state) render();
  }, 120);
}

strip.addEventListener("scroll", renderAtRest);
strip.addEventListener("wheel", (event) => (strip.scrollLeft += event.deltaY), { passive: true });
addEventListener("resize", renderAtRest);
