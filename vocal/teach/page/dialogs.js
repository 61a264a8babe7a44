// Editing a class, naming the first box, and exporting.

import { $, fill, make, plural, toast } from "./dom.js";
import { app, classOf, refresh, request, write, written } from "./server.js";
import { detectorBusy, status } from "./status.js";

// Resolves when the dialog closes: with what `submit` gave, or with null.
function run(dialog, values, submit) {
  const form = dialog.querySelector("form"), fault = dialog.querySelector(".fault");
  let result = null;
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  fault.textContent = "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      result = await submit(Object.fromEntries(new FormData(form)));
      if (result) dialog.close();
    } catch (error) {
      fault.textContent = error.message;
    }
  };
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(result)));
}

// Sends names, and asks first if the server finds that one looks like another class's. Null if nothing was stored.
async function sendNames(path, method, body) {
  const reply = await write(path, method, body), dialog = $("#alike");
  if (!reply.alike) return reply;
  fill($("#alike ul"), reply.alike.map(([typed, known]) => make("li", {}, `“${typed}” looks like “${known}”.`)));
  $("#alike [value=same]").hidden = method !== "POST";
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  return dialog.returnValue ? write(path, method, { ...body, alike: dialog.returnValue }) : null;
}

export const addClasses = (names) => sendNames("classes", "POST", { names });
export const askForName = () => run($("#name-box"), { name: "" }, async ({ name }) => (await addClasses(name))?.named[0]);

let edited = null;

export function editClass(id) {
  edited = classOf(id);
  const { name, synonyms, descriptions } = edited;
  const before = { name, synonyms: synonyms.join(", "), descriptions: descriptions.join("\n") };
  return run($("#edit-class"), before, (typed) => {
    const after = { name: typed.name, synonyms: typed.synonyms.split(","), descriptions: typed.descriptions.split("\n") };
    // Only what was typed anew, so that another tab's edit of the rest stands.
    return sendNames(`classes/${id}`, "PATCH", Object.fromEntries(Object.entries(after).filter(([key]) => typed[key] !== before[key])));
  });
}

export async function removeClass() {
  $("#edit-class").close();
  const { id, name } = edited;
  await write(`classes/${id}`, "DELETE");
  toast(`Removed ${name} and its boxes. Z undoes that.`);
}

export function showExport() {
  fill($("#exported"), []);
  $("#export").showModal();
}

function forTrainer({ train, val, partial }) {
  const left = partial ? ` Not complete, and so not among them: ${plural(partial, "photo")} with boxes.` : "";
  if (!train && !val) return make("p", { class: "fault" }, "No photo is complete, so a trainer gets none. Mark a photo complete once every object in it has its box.");
  const lacking = train && val ? "" : " It needs some of each.";
  return make("p", { class: lacking ? "fault" : null }, `A trainer gets ${plural(train, "photo")} to train on and ${val} to validate on.${lacking}${left}`);
}

function report({ path, moved, command, confirmed, suggested, unanalysed, older, withoutDetector, leftOut, training }) {
  if (command) {
    const faster = make("p", { class: "note" }, "Train makes a more accurate or a faster model from your answers, also as an ONNX file.");
    return [make("p", {}, "Saved. To use it:", make("code", {}, command)), faster];
  }
  const guesses = plural(suggested, "suggested box", "suggested boxes");
  const outcome = confirmed
    ? `Saved ${confirmed} confirmed and ${guesses} in`
    : `No box is confirmed yet, so there is nothing to train on. The export holds only ${guesses}:`;
  return [
    make("p", { class: confirmed ? null : "fault" }, outcome, make("code", {}, path)),
    confirmed > 0 && training && forTrainer(training),
    moved && make("p", { class: "note" }, moved),
    withoutDetector && make("p", { class: "note" }, "The detector is not ready, so there are no suggestions in it."),
    unanalysed > 0 && make("p", { class: "note" }, `Not analysed yet, and so without suggestions: ${plural(unanalysed, "photo")}.`),
    older > 0 && make("p", { class: "note" }, `The suggestions in ${plural(older, "photo")} are from before your latest answers. They are being renewed; export again later for those.`),
    leftOut > 0 && make("p", { class: "note" }, `Left out, as listed under problems: ${plural(leftOut, "photo")}.`),
  ].filter(Boolean);
}

let latest = null; // the export whose outcome the dialog shows

export async function save(form) {
  const button = $(`#export [data-form=${form}]`), mine = (latest = Symbol(form));
  const say = (nodes) => latest === mine && fill($("#exported"), nodes);
  button.disabled = true;
  say([make("p", {}, "Saving…")]);
  await written();
  await refresh();
  while (form === "bank" && detectorBusy() && !app.offline) {
    say([make("p", {}, `The detector is saved once it is ready. ${status()}`)]);
    await new Promise((resume) => setTimeout(resume, 100));
  }
  const outcome = await request(`export/${form}`, "POST").then(report, (error) => [make("p", { class: "fault" }, error.message)]);
  if (form === "bank" && latest !== mine) $("#exported").append(...outcome);
  say(outcome);
  button.disabled = false;
}
