// The threshold's slider. A whole drag, or all the steps of a held key, is one change to undo.
// It moves the chosen class's own threshold if that has one, and else the common one.

import { $, show } from "./dom.js";
import { app, changed, classOf, onChange, thresholdOf, write } from "./server.js";

const slider = $("#threshold"), own = $("#own-threshold");
let keyHeld = false, saved = null, ticking = false;

const owner = () => (classOf(app.activeClass)?.threshold == null ? null : app.activeClass);
export const setThreshold = (id, threshold) => write(id == null ? "threshold" : `classes/${id}/threshold`, "PUT", { threshold });

export async function saveThreshold() {
  const { moved } = app;
  if (!moved || moved === saved) return;
  saved = moved;
  try {
    await setThreshold(moved.owner, moved.threshold);
  } finally {
    if (app.moved === moved) app.moved = null;
    changed();
  }
}

function release() {
  keyHeld = false;
  saveThreshold();
}

slider.addEventListener("input", () => {
  const threshold = slider.valueAsNumber;
  if (app.moved && app.moved.owner !== owner()) saveThreshold();
  Object.assign(app, { moved: { owner: owner(), threshold }, stepped: null });
  changed();
});
slider.addEventListener("change", () => keyHeld || saveThreshold());
slider.addEventListener("keydown", () => (keyHeld = true));
slider.addEventListener("keyup", release);
slider.addEventListener("blur", release);
slider.addEventListener("pointerup", () => slider.blur());

own.addEventListener("click", (event) => event.detail && own.blur());
own.addEventListener("change", async () => {
  ticking = slider.disabled = true; // until it is known which threshold it moves
  try {
    await setThreshold(app.activeClass, own.checked ? thresholdOf(null) : null);
  } finally {
    ticking = slider.disabled = false;
    changed();
  }
});

onChange(() => {
  const threshold = thresholdOf(app.activeClass), { classes } = app.state;
  slider.value = threshold;
  $("#threshold-value").value = threshold.toFixed(2);
  if (!ticking) own.checked = owner() != null;
  own.parentNode.hidden = classes.length < 2 && !own.checked;
  show(own.nextElementSibling, `Only for “${classOf(app.activeClass)?.name}”`);
  $("#slider").classList.toggle("stepped", Boolean(app.stepped?.threshold));
});
