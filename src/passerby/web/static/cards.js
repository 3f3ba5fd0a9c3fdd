// The list of matches or sightings. A mark changes a card where it is: only a new list moves any.
import { $, button, day, element, fileName, isVideo, place, plural, quiet, span, thumbnail } from "./dom.js";
import { eraseSighting, whoIsThis } from "./questions.js";
import * as store from "./store.js";
import { view } from "./viewer.js";

export const viewButton = (sighting, prefix) =>
  button(
    { id: `${prefix}-${sighting.id}`, className: `view${isVideo(sighting) ? " plays" : ""}`, ariaLabel: `${isVideo(sighting) ? "Play" : "See"} sighting ${sighting.id}`, onclick: () => view(sighting) },
    thumbnail(sighting),
  );

export const markButtons = ({ id }, prefix = "") =>
  Object.entries({ confirm: "Same", reject: "Other" }).map(([how, text]) =>
    button({ id: `${prefix}${how}-${id}`, className: how, ariaLabel: `${text} person: sighting ${id}`, onclick: () => store.mark(id, store.markOf(id) === how ? null : how) }, text),
  );

async function startFrom(sighting) {
  const answer = await whoIsThis(thumbnail(sighting));
  if (answer) store.startFrom(sighting.id, answer === "same");
}

function likeness(match) {
  const standing = match.confident ? "confident" : match.possible ? "possible" : "";
  return element("span", { className: `score${match.confident ? " confident" : ""}` }, element("strong", {}, match.likeness.toFixed(2).replace("-0.00", "0.00")), ` ${standing}`);
}

function card(sighting, isMatch) {
  const { id } = sighting;
  const facts = [
    isMatch && likeness(sighting),
    element("span", { className: "where" }, [place(sighting), sighting.label].filter(Boolean).join(" · ")),
    quiet(day(sighting.time)),
    quiet(span(sighting)),
    sighting.doubt && quiet(`In doubt: ${sighting.doubt}.`),
    button({ id: `erase-${id}`, className: "plain erase", ariaLabel: `Erase sighting ${id}`, onclick: () => eraseSighting(sighting) }, "Erase"),
  ];
  const actions = isMatch ? markButtons(sighting) : [button({ id: `start-${id}`, ariaLabel: `Find this person: sighting ${id}`, onclick: () => startFrom(sighting) }, "Find this person")];
  const made = element(
    "li",
    { className: "card", title: fileName(sighting) },
    viewButton(sighting, "view"),
    element("div", { className: "facts" }, ...facts),
    element("div", { className: "actions" }, ...actions),
  );
  made.dataset.id = id;
  return made;
}

function verdict({ mode, items, total, skip }) {
  if (!items.length) return "No sighting fits. Clear the camera and time to look through everything.";
  if (mode === "browse") return `${(skip + 1).toLocaleString()} to ${(skip + items.length).toLocaleString()} of ${plural(total, "sighting")}, earliest first.`;
  const confident = items.filter((match) => match.confident).length;
  return `${confident ? `${confident} of ${items.length} ${confident === 1 ? "is" : "are"}` : "None of these is"} confident. Matches are leads for you to check, not identifications.`;
}

function showMarks({ gone }) {
  for (const item of $("#cards").children) {
    const id = Number(item.dataset.id);
    if (gone.has(id) && !item.classList.contains("gone")) {
      item.style.height = `${item.getBoundingClientRect().height}px`;
      const hadFocus = item.contains(document.activeElement);
      Object.assign(item, { className: "card gone quiet", title: "", textContent: "Erased", tabIndex: -1 });
      if (hadFocus) item.focus({ preventScroll: true });
    }
    item.dataset.mark = store.markOf(id) ?? "";
    for (const how of ["confirm", "reject"]) $(`.${how}`, item)?.setAttribute("aria-pressed", store.markOf(id) === how);
  }
  $("#search").disabled = !store.canSearch();
}

store.watch(["list"], (state) => {
  const { list } = state;
  $("#results").ariaBusy = Boolean(list.busy);
  if (list.busy) return;
  const isMatch = list.mode === "matches";
  $("#list-title").textContent = isMatch ? "Matches" : "Sightings";
  $("#search").textContent = isMatch ? "Search again" : "Show matches";
  $("#browse").hidden = !isMatch;
  $("#status").textContent = list.error ?? verdict(list);
  $("#status").className = list.error ? "error" : "quiet";
  $("#no-pictures").hidden = list.items.every((item) => item.thumbnail);
  $("#cards").replaceChildren(...list.items.map((item) => card(item, isMatch)));
  $("#earlier").disabled = !list.skip;
  $("#later").disabled = !(list.skip + list.items.length < list.total);
  $("#pages").hidden = $("#earlier").disabled && $("#later").disabled;
  showMarks(state);
  if (!list.reveal) return;
  $("#list-title").focus({ preventScroll: true });
  const first = $("#cards").firstChild ?? $("#status");
  const { top, bottom } = first.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight) $("#results").scrollIntoView();
  first.scrollIntoView({ block: "nearest" });
});
store.watch(["marks", "gone", "pictures"], showMarks);

const page = (step) => () => store.browse(Math.max(0, store.state.list.skip + step * store.state.filters.top));
$("#earlier").onclick = page(-1);
$("#later").onclick = page(1);
$("#browse").onclick = () => store.browse();
$("#search").onclick = () => store.search();
