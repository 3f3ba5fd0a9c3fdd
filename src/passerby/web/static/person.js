// The person who is open: their name, timeline, visits and report.
import { markButtons, viewButton } from "./cards.js";
import { $, button, clock, day, download, element, pictureUrl, place, plural, quiet, refill, span, summary } from "./dom.js";
import { ask, checkbox, erasePerson, removePerson } from "./questions.js";
import * as store from "./store.js";
import { view } from "./viewer.js";

function row(sighting, ...actions) {
  const where = element("span", { className: "where" }, place(sighting));
  const facts = element("div", { className: "facts" }, where, quiet(day(sighting.time)), quiet(span(sighting)));
  return element("li", { className: "visit" }, viewButton(sighting, "visit"), facts, ...actions);
}

// A row that has not changed is kept, so a mark costs little however many visits there are.
function showRows(list, sightings, actions) {
  const shown = new Map([...list.children].map((item) => [item.key, item]));
  const item = (sighting) => {
    const key = JSON.stringify([sighting.id, sighting.camera, sighting.time, sighting.end, sighting.frame]);
    return shown.get(key) ?? Object.assign(row(sighting, ...actions(sighting)), { key });
  };
  refill(list, sightings.map(item), $("aside"));
}

const undo = ({ id }) => button({ id: `undo-${id}`, className: "plain", ariaLabel: `Undo the mark on sighting ${id}`, onclick: () => store.mark(id, null) }, "Undo");

function timeline({ timeline, confirmed, suggested }) {
  if (!timeline) return [];
  const sightings = new Map([...confirmed, ...suggested].map((sighting) => [sighting.id, sighting]));
  const bar = ({ sighting: id, left, width }) => {
    const sighting = sightings.get(id);
    const number = confirmed.indexOf(sighting) + 1;
    const title = `${number ? `Visit ${number}` : "Suggested"}: ${summary(sighting)}`;
    const made = button({ id: `bar-${id}`, className: number ? "confirmed" : "suggested", title, ariaLabel: title, onclick: () => view(sighting) }, `${number || "?"}`);
    Object.assign(made.style, { left: `${100 * left}%`, width: `${100 * width}%` });
    return made;
  };
  const lane = (shown) => [quiet(place(shown)), ...shown.rows.map((bars) => element("div", { className: "lane" }, ...bars.map(bar)))];
  const { start, end } = timeline;
  const ends = [`${day(start)}, ${clock(start)}`, `${day(start) === day(end) ? "" : `${day(end)}, `}${clock(end)}`];
  return [...timeline.lanes.flatMap(lane), element("div", { className: "axis" }, ...ends.map(quiet))];
}

store.watch(["visits"], ({ visits }) => {
  const { confirmed, suggested, rejected } = visits;
  refill($("#timeline"), timeline(visits), $("aside"));
  showRows($("#confirmed"), confirmed, (sighting) => [undo(sighting)]);
  showRows($("#suggested"), suggested, (sighting) => markButtons(sighting, "suggested-"));
  showRows($("#rejected"), rejected, (sighting) => [undo(sighting)]);
  $("#no-visits").hidden = confirmed.length > 0;
  $("#suggestions").hidden = !suggested.length;
  $("#rejections").hidden = !rejected.length;
  $("#rejections summary").textContent = `${plural(rejected.length, "sighting")} marked as Other`;
  $("#report").disabled = !confirmed.length;
});

store.watch(["person", "pictures", "visits"], ({ person, pictures, marks, visits, gallery }) => {
  $("#nobody").hidden = Boolean(pictures.length || marks.size || person.name);
  $("#person").hidden = !$("#nobody").hidden;
  const stored = visits.confirmed.find(({ thumbnail }) => thumbnail)?.thumbnail;
  const portrait = pictures.length ? pictureUrl(pictures[0], "png") : stored && pictureUrl(stored);
  if ($("#portrait").src !== portrait) Object.assign($("#portrait"), { hidden: !portrait, src: portrait ?? "data:," });
  $("#saved").textContent = store.isSaved() ? "Saved" : "Saved from your first mark";
  if (gallery?.read_only) $("#saved").textContent = "The gallery is read-only: marks are not saved";
  Object.assign($("#to-visits"), { hidden: !visits.confirmed.length, textContent: `${plural(visits.confirmed.length, "visit")} and report` });
  $("#ending").hidden = !store.isSaved();
});

// What the user is in the middle of typing is left alone.
let typing = false;
store.watch(["person"], ({ person }) => typing || ($("#name").value = person.name));
$("#name").oninput = () => (typing = true);
$("#name").onblur = () => (typing = false);
$("#name").onchange = ({ target }) => {
  typing = false;
  store.rename(target.value.trim());
};

// The browser asks before a reload or a closed tab takes a name or marks that are not saved.
window.onbeforeunload = (event) => {
  if (store.hasUnsavedMarks() || (typing && store.isSaved())) event.preventDefault();
};

async function saveReport() {
  await store.refresh();
  if (!store.state.visits.confirmed.length) return;
  const [blurLabel, blur] = checkbox("Blur other people", true);
  const [suggestedLabel, suggested] = checkbox("Include suggested sightings, set apart");
  const text = `One file with ${plural(store.state.visits.confirmed.length, "confirmed visit")}, which opens in any browser and prints. Blurring can miss someone, so look through it before you hand it over.`;
  const save = element("button", { value: "save", className: "primary" }, "Save report");
  if (!(await ask("Save a report", [element("p", {}, text), blurLabel, suggestedLabel], save))) return;
  const file = await store.report({ blur: blur.checked, suggested: suggested.checked });
  if (!file) return;
  download(file, file.name);
  store.say("The report is in your downloads.");
}

$("#to-visits").onclick = () => ($("aside").scrollIntoView(), $("aside").focus());
$("#report").onclick = () => saveReport().catch(store.fail);
$("#erase-person").onclick = erasePerson;
$("#remove-person").onclick = removePerson;
