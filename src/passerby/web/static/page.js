// Starts the page. `store.js` owns the state, and each other module draws one part.
import "./cards.js";
import { $, plural } from "./dom.js";
import "./filters.js";
import "./people.js";
import "./person.js";
import * as store from "./store.js";

const EMPTY = "This gallery has no sightings. Add footage with “passerby index GALLERY VIDEO”, and then reload this page.";

store.watch(["gallery", "trouble"], ({ gallery, trouble }) => {
  const message = trouble || (gallery?.sightings === 0 ? EMPTY : "");
  Object.assign($("#trouble"), { textContent: message, hidden: !message });
  $("main").hidden = $("nav").hidden = !gallery || Boolean(message);
  const cameras = gallery?.cameras.filter(({ camera }) => camera !== null);
  $("#summary").textContent = gallery ? `${plural(gallery.sightings, "sighting")}, ${plural(cameras.length, "camera")}` : "";
});

store.watch(["note", "trouble"], ({ note, trouble }) => {
  Object.assign($("#note"), { hidden: !note || Boolean(trouble), className: note?.isError ? "error" : "" });
  $("#note span").textContent = note?.text ?? "";
});
$("#note button").onclick = () => store.say("");

// A double click is one act: its second half must not land on whatever the first one brought up.
function ignoreRepeat(event) {
  if (event.detail < 2 || !event.target.closest("button, label:has([type=checkbox])")) return;
  event.preventDefault();
  event.stopPropagation();
}

document.addEventListener("click", ignoreRepeat, { capture: true });
window.onhashchange = () => store.start();
store.start();
