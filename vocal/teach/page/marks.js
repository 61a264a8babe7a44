// Photos that are nearly complete: those of a dataset, and those that were marked before a class was added.

import { $, plural, quoted, show } from "./dom.js";
import { app, classOf, onChange } from "./server.js";

const named = (ids) => quoted(ids.map((id) => classOf(id).name));

onChange(() => {
  const { classes, offered, offerLacks, outdated, outdatedLack } = app.state;
  const covered = classes.map(({ id }) => id).filter((id) => !offerLacks.includes(id)), partly = offerLacks.length > 0;
  const lacking = partly ? ` Its labels ${covered.length ? `cover ${named(covered)}, but not` : "do not cover"} ${named(offerLacks)}.` : "";
  $("#offer").hidden = !offered;
  show($("#offer p"), `Does every object have its box in the ${plural(offered, "photo")} from the dataset?${lacking} A trainer gets only complete photos.`);
  show($("#offer [data-every=true]"), partly ? "Mark them complete for all classes" : "Mark them complete");
  $("#offer [data-every=false]").hidden = !partly || !covered.length;
  $("#outdated").hidden = !outdated;
  show($("#outdated p"), `${plural(outdated, "photo is", "photos are")} complete but for ${named(outdatedLack)}, and a trainer gets only complete photos. Does each such object in them have its box?`);
});
