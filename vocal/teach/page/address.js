// The photo, the view and the class are kept in the address, so that a reload comes back to them.

import { open, openPhoto } from "./photo.js";
import { app, onChange } from "./server.js";

export function restorePlace() {
  const place = new URLSearchParams(location.hash.slice(1));
  openPhoto((parseInt(place.get("photo"), 10) || 1) - 1);
  app.activeClass = Number(place.get("class"));
  if (place.get("view") === "review") app.view = "review";
}

onChange(() => {
  const hash = `#${new URLSearchParams({ photo: open.index + 1, view: app.view, class: app.activeClass ?? "" })}`;
  if (hash !== location.hash) history.replaceState(null, "", hash);
});
