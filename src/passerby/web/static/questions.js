// What the page asks before it erases, exports, or leaves a person.
import { $, element, plural, summary, thumbnail } from "./dom.js";
import * as store from "./store.js";

const MOST_SHOWN = 12;
const paragraph = (text) => element("p", {}, text);
const pictures = (sightings) => element("div", { className: "bar" }, ...sightings.slice(0, MOST_SHOWN).map(thumbnail));
const answer = (value, text, className = "") => element("button", { value, className }, text);

export function checkbox(text, checked = false) {
  const input = element("input", { type: "checkbox", checked });
  return [element("label", {}, input, ` ${text}`), input];
}

// Gives the value of the button that was pressed, or "". The safe answer has the focus.
export function ask(title, content, ...answers) {
  const dialog = $("#question");
  const cancel = answer("", "Cancel");
  const form = element("form", { method: "dialog" }, element("h2", { id: "question-title" }, title), ...content);
  form.append(element("div", { className: "bar answers" }, cancel, ...answers));
  dialog.replaceChildren(form);
  dialog.showModal();
  cancel.focus();
  // Not on "close": that event comes late, and could answer the next question.
  return new Promise((resolve) => {
    dialog.oncancel = () => (dialog.replaceChildren(), resolve(""));
    form.onsubmit = (event) => {
      event.preventDefault();
      dialog.close();
      dialog.replaceChildren();
      resolve(event.submitter.value);
    };
  });
}

function askToErase(title, sightings, consequence) {
  const [label, understood] = checkbox("I understand that this cannot be undone");
  const erase = Object.assign(answer("erase", "Erase for good", "danger"), { disabled: true });
  understood.onchange = () => (erase.disabled = !understood.checked);
  return ask(title, [pictures(sightings), paragraph(consequence), label], erase);
}

export async function eraseSighting(sighting) {
  const { confirmed } = store.state.visits;
  const isLast = store.isSaved() && confirmed.length === 1 && confirmed[0].id === sighting.id;
  const also = isLast ? " It is this person's only confirmed visit, so their name and marks go too." : "";
  const consequence = `${summary(sighting)}. It leaves the gallery, and the recording is not changed.${also}`;
  if (await askToErase("Erase this sighting?", [sighting], consequence)) store.erase(sighting.id);
}

export async function erasePerson() {
  await store.refresh();
  if (!store.isSaved()) return;
  const { person, visits } = store.state;
  const consequence = `The name and ${plural(visits.confirmed.length, "confirmed sighting")} leave the gallery. Sightings that are only suggested stay, and the recordings are not changed.`;
  if (await askToErase(`Erase ${person.name}?`, visits.confirmed, consequence)) store.erasePerson(visits.confirmed.map(({ id }) => id));
}

export async function removePerson() {
  await store.refresh();
  if (!store.isSaved()) return;
  const { person, visits } = store.state;
  const consequence = "The name and your marks are erased. The sightings stay in the gallery.";
  if (await askToErase(`Remove the name ${person.name}?`, visits.confirmed, consequence)) store.erasePerson(null);
}

// "same" or "new", or "" if the user backs out. With no marks, there is no work to lose.
export async function whoIsThis(picture) {
  await store.settled();
  const { marks, person } = store.state;
  if (!marks.size) return "new";
  const name = person.name || "the person you are following";
  const fate = store.isSaved() ? `${name} stays saved under People.` : "your marks are lost, as this gallery is read-only.";
  const content = [picture, paragraph(`If this is someone new, ${fate}`)];
  return ask(`Is this ${name} again?`, content, answer("new", "Someone new"), answer("same", "The same person", "primary"));
}

// Gives false if the user would rather keep marks that cannot be saved.
export async function mayLeave() {
  await store.settled();
  if (store.isSaved() || !store.state.marks.size) return true;
  return ask("Drop your marks?", [paragraph("This gallery is read-only, so they are not saved.")], answer("drop", "Drop them", "danger"));
}
