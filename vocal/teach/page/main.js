// What each button and key does.

import { restorePlace } from "./address.js";
import * as dialogs from "./dialogs.js";
import { $, show, toast } from "./dom.js";
import "./marks.js";
import * as photo from "./photo.js";
import "./pictures.js";
import { cancelDrag, dragging, held } from "./pointer.js";
import * as review from "./review.js";
import { app, changed, keepFresh, refresh, request, write } from "./server.js";
import "./sidebar.js";
import { lens, render, zoom } from "./stage.js";
import "./strip.js";
import { setThreshold } from "./threshold.js";
import * as training from "./training.js";
import { afterSteps, step } from "./undo.js";

const reviewing = () => app.view === "review";
const number = (text) => (text == null ? undefined : Number(text));
const say = (yes, classId, index) => (reviewing() ? review.say(yes, classId, index) : photo.say(yes, classId));

function chooseClass(id) {
  app.activeClass = id;
  photo.select(null);
}

const actions = {
  ...dialogs,
  ...training,
  showPhotos: () => photo.openPhoto(photo.open.index),
  showReview: () => ((app.view = "review"), changed(), review.resume()),
  showKeys: () => $("#keys").showModal(),
  closeDialog: () => $("dialog[open]").close(),
  undo: () => afterSteps(() => step("undo")),
  redo: () => afterSteps(() => step("redo")),
  chooseClass: ({ id }) => chooseClass(Number(id)),
  editClass: ({ id }) => dialogs.editClass(Number(id)),
  save: ({ form }) => dialogs.save(form),
  openPhoto: (data) => photo.openPhoto(Number(data.photo)),
  showBox: (data) => photo.openPhoto(Number(data.photo), { id: Number(data.id) }),
  dismiss: ({ text, id }) => write("dismissed", "POST", { text, box: number(id) }),
  completeImported: ({ every }) => write(`imported/complete?every_class=${every}`, "POST"),
  completeAgain: () => write("outdated/complete", "POST"),
  useThreshold: ({ id, threshold }) => (chooseClass(Number(id)), setThreshold(Number(id), Number(threshold))),
  scaleAside: () => photo.mend("POST"),
  forgetAside: () => photo.mend("DELETE"),
  openQuestion: ({ index }) => review.openIt(number(index)),
  previous: () => (reviewing() ? review.move(-1) : photo.openPhoto(photo.open.index - 1)),
  next: () => (reviewing() ? review.move(1) : photo.openPhoto(photo.open.index + 1)),
  yes: ({ index }) => say(true, null, number(index)),
  no: ({ index }) => say(false, null, number(index)),
  remove: photo.remove,
  acceptAll: photo.acceptAll,
  toggleComplete: photo.toggleComplete,
  more: () => review.ask({ skipping: true }),
  zoomIn: () => zoom(1.5),
  zoomOut: () => zoom(1 / 1.5),
  fit: () => zoom(0),
};

const keys = {
  both: { y: actions.yes, n: actions.no, z: actions.undo, "?": actions.showKeys, arrowleft: actions.previous, arrowright: actions.next },
  photos: {
    s: photo.selectNext, a: photo.acceptAll, c: photo.toggleComplete, delete: photo.remove, backspace: photo.remove,
    r: actions.showReview, f: actions.fit, "+": actions.zoomIn, "=": actions.zoomIn, "-": actions.zoomOut,
    h: () => ((lens.labels = !lens.labels), render()),
    escape: () => (cancelDrag(), photo.select(null)),
    " ": () => (held.space = true),
  },
  review: {
    s: review.skip, o: actions.openQuestion, r: actions.showPhotos, enter: actions.more,
    arrowup: () => review.move(-review.columns()),
    arrowdown: () => review.move(review.columns()),
  },
};

function classKey(digit) {
  const entry = app.state.classes[(digit + 9) % 10];
  if (!entry) return null;
  if (reviewing()) return say(true, entry.id);
  if (!photo.chosen()) return chooseClass(entry.id);
  app.activeClass = entry.id;
  return say(true, entry.id);
}

function unmark() {
  if (!app.stepped) return;
  app.stepped = null;
  changed();
}

function actionFor(event) {
  const key = event.key.toLowerCase();
  // An answer in the middle of a drag would take the box from under it.
  if (dragging() && key !== "escape" && (photo.chosen() || !/^\d$/.test(key))) return null;
  if (key === "z" && !event.altKey) return event.shiftKey ? actions.redo : actions.undo;
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "y" ? actions.redo : null;
  if (event.target.matches("button, [type=checkbox]") && (key === "enter" || key === " ")) return null;
  if (event.target.matches("[type=range]") && key.startsWith("arrow")) return null;
  return /^\d$/.test(key) ? () => classKey(Number(key)) : (keys[app.view][key] ?? keys.both[key]);
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target === $("#names")) return event.target.blur();
  if (!app.state || $("dialog[open]") || event.target.matches("input:not([type=range], [type=checkbox]), select")) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (event.repeat && !/^(Arrow|[-+=])/.test(event.key)) return; // a held key must not answer for the user
  afterSteps(() => {
    unmark();
    action({});
  });
});
addEventListener("keyup", (event) => event.key === " " && (held.space = false));
addEventListener("blur", () => (held.space = false));
addEventListener("pointerdown", unmark);

addEventListener("click", (event) => {
  const source = event.target.closest("[data-do]");
  if (!source || !app.state) return;
  if (event.detail) document.activeElement.blur(); // or Space and Enter would press it again
  actions[source.dataset.do](source.dataset);
});

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message, "fault");
});

$("#chosen").addEventListener("change", (event) => {
  event.target.blur();
  photo.say(true, Number(event.target.value));
});

$("#add-classes").addEventListener("submit", async (event) => {
  event.preventDefault();
  const names = $("#names").value;
  if (!names.trim()) return;
  const added = await dialogs.addClasses(names);
  if (!added) return;
  if ($("#names").value === names) Object.assign($("#names"), { value: "" }).blur();
  chooseClass(added.classes[0] ?? added.named[0] ?? app.activeClass);
  if (!added.classes.length) toast("That class is there already.");
});

try {
  const { folder, names } = await request("photos");
  app.names = names;
  document.title = `${folder} · VOCAL`;
  restorePlace();
  await refresh();
  if (!app.state.classes.length) $("#names").focus();
  keepFresh();
} catch (error) {
  show($("#banner"), error.message);
}
