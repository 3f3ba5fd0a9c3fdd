// The list of saved people, from which one is resumed.
import { json } from "./api.js";
import { $, button, element, plural, quiet } from "./dom.js";
import { clearPicture } from "./picker.js";
import { mayLeave } from "./questions.js";
import * as store from "./store.js";

async function leaveFor(action) {
  $("#people").close();
  if (!(await mayLeave())) return;
  clearPicture();
  action();
}

async function showPeople() {
  await store.settled();
  const { people } = await json("people");
  const item = (person) =>
    element("li", {}, button({ onclick: () => leaveFor(() => store.resume(person)) }, element("span", { className: "grow" }, person.name), quiet(plural(person.confirmed.length, "visit"))));
  $("#people-list").replaceChildren(...people.toReversed().map(item));
  $("#no-people").hidden = people.length > 0;
  $("#people").showModal();
}

$("#show-people").onclick = () => showPeople().catch(store.fail);
$("#new-person").onclick = () => leaveFor(store.startAgain);
