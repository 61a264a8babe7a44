// The threshold's slider. A whole drag, or all the steps of a held key, is one change to undo.

import { $ } from "./dom.js";
import { app, changed, onChange, write } from "./server.js";

const slider = $("#threshold");
let keyHeld = false, moves = 0, savedMoves = 0;

export async function saveThreshold() {
  if (savedMoves === moves) return;
  const saving = (savedMoves = moves);
  try {
    await write("threshold", "PUT", { threshold: app.threshold });
  } finally {
    if (saving === moves) app.movedThreshold = null;
    changed();
  }
}

function release() {
  keyHeld = false;
  saveThreshold();
}

slider.addEventListener("input", () => {
  moves += 1;
  Object.assign(app, { movedThreshold: slider.valueAsNumber, stepped: null });
  changed();
});
slider.addEventListener("change", () => keyHeld || saveThreshold());
slider.addEventListener("keydown", () => (keyHeld = true));
slider.addEventListener("keyup", release);
slider.addEventListener("blur", release);
slider.addEventListener("pointerup", () => slider.blur());

onChange(() => {
  slider.value = app.threshold;
  $("#threshold-value").value = app.threshold.toFixed(2);
  $("#slider").classList.toggle("stepped", Boolean(app.stepped?.threshold));
});
