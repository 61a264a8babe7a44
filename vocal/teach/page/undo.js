// Undo and redo, each of which brings what it has changed into sight.

import { $, toast } from "./dom.js";
import { open, openPhoto } from "./photo.js";
import { ask, showCard } from "./review.js";
import { app, changed, inTurn, request } from "./server.js";
import { saveThreshold } from "./threshold.js";

let underWay = null;

// A key that follows Z is meant for what Z brings back, so it waits for that.
export function afterSteps(action) {
  if (underWay) underWay.then(() => afterSteps(action));
  else action();
}

function bringIntoSight({ boxes, photos, classes, threshold, thresholds }) {
  open.selected = null;
  if (threshold) app.activeClass = thresholds[0] ?? app.activeClass;
  const onCard = showCard(boxes), reviewing = app.view === "review";
  if (reviewing && classes.length) ask();
  else if (photos.length && !(reviewing && onCard)) openPhoto(photos.includes(open.index) ? open.index : photos[0]);
}

export async function step(direction) {
  saveThreshold();
  const done = inTurn(async () => {
    app.stepped = await request(`history/${direction}`, "POST");
    const { what, photos, doubts } = app.stepped, name = photos.length === 1 && app.names[photos[0]];
    bringIntoSight(app.stepped);
    if (doubts) $("#doubts").open = true;
    toast(`${direction === "undo" ? "Undone" : "Redone"}: ${what}${name && !what.includes(name) ? `, in ${name}` : ""}`);
    changed();
  });
  underWay = done.catch(() => null).then(() => (underWay = null));
  await done;
  $("#classes .stepped")?.scrollIntoView({ block: "nearest" });
}
