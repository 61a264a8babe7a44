// What the detector is doing, in words.

import { plural } from "./dom.js";
import { app } from "./server.js";

const SLOW = 2, MANY = 50; // seconds, and photos

export const detectorBusy = () => Boolean(app.state.loading || app.state.learning || app.state.backlog || app.state.progress);

function fitting(progress) {
  if (!progress || progress.seconds < SLOW) return "Learning…";
  const { photo, photos, tiles, seconds } = progress;
  if (!photo) return `Learning from your answers (${seconds} s)`;
  const reason = tiles > 1 ? `, in up to ${tiles} × ${tiles} tiles because a box is small` : "";
  return `Learning from photo ${photo} of ${photos}${reason} (${seconds} s)`;
}

export function status() {
  const { loading, learning, progress, backlog, analysed, tiles } = app.state, total = app.names.length;
  if (loading) return "Loading the networks; the first time, they are downloaded…";
  if (backlog && !(progress?.tiles > 1)) return `Learning from earlier answers: ${plural(backlog, "photo")} to go`;
  if (learning || backlog || progress) return fitting(progress) + (backlog ? `; ${backlog} more to go` : "");
  if (analysed >= total && app.state.older > MANY && !app.state.training) return `Renewing the suggestions: ${plural(app.state.older, "photo")} to go`;
  if (analysed >= total) return `${plural(total, "photo")} analysed`;
  if (app.state.training) return `${analysed.toLocaleString("en")} of ${plural(total, "photo")} analysed; training comes first`;
  return `Analysing${tiles > 1 ? " closely, for small objects" : ""}: ${analysed.toLocaleString("en")} of ${plural(total, "photo")}`;
}
