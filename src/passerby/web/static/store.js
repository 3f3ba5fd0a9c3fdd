// The one owner of the page's state. Other modules watch parts of it, and call the actions here.
import { call, json, signIn } from "./api.js";
import { plural } from "./dom.js";

const NO_VISITS = { confirmed: [], suggested: [], rejected: [], timeline: null };
const MOST_PICTURES = 16;
const nobody = () => ({
  person: { id: null, name: "" }, // the id is null until the gallery has them
  pictures: [], // crops of them, in base64; these are never saved
  marks: new Map(), // "confirm" or "reject", by sighting
  visits: NO_VISITS,
});

export const state = {
  gallery: null,
  trouble: "", // why the whole page cannot work
  note: null,
  filters: { cameras: [], since: null, until: null, top: 20 }, // or { error }
  list: { mode: "browse", items: [], busy: true },
  gone: new Set(), // sightings that were erased while their cards were shown
  ...nobody(),
};

const watchers = [];

export function watch(parts, render) {
  watchers.push([parts, render]);
  render(state);
}

function set(changes) {
  Object.assign(state, changes);
  for (const [parts, render] of watchers) if (parts.some((part) => part in changes)) render(state);
}

export const say = (text, isError = false) => set({ note: text ? { text, isError } : null });

export function fail(error) {
  if ([401, 409].includes(error.status)) set({ trouble: error.message });
  say(error.message, true);
}

// Whatever reads or changes the person runs in turn, so that quick marks cannot overtake each other.
let queue = Promise.resolve();
const inTurn = (action) => (...parts) => (queue = queue.then(() => action(...parts)).catch(fail));

const marked = (how) => [...state.marks].filter(([, mark]) => mark === how).map(([id]) => id);
export const isSaved = () => state.person.id !== null;
export const canSearch = () => state.pictures.length > 0 || marked("confirm").length > 0;
const known = () => (isSaved() ? { name: state.person.name } : { sightings: marked("confirm") });
const who = () => ({
  images: state.pictures.map((data) => ({ data })),
  ...known(),
  ...(!isSaved() && { reject: marked("reject") }),
});

function setPerson({ id, name }) {
  sessionStorage.person = `${state.gallery.id} ${id}`; // no name, which must not outlive an erasure
  if (id !== state.person.id || name !== state.person.name) set({ person: { id, name } });
}

function leavePerson() {
  delete sessionStorage.person;
  set({ ...nobody(), note: null });
}

// The API takes names, and another tab or a command may have erased the person, renamed them, or
// given their name to someone else. So whatever acts on them first finds them again by their id.
async function findPersonAgain() {
  if (!isSaved()) return null;
  const { people } = await json("people");
  const person = people.find(({ id }) => id === state.person.id);
  setPerson(person ?? { id: null, name: "" });
  if (person) return person;
  set({ marks: new Map(), visits: NO_VISITS });
  say("This person has been erased from the gallery elsewhere, so their marks were dropped.");
  return null;
}

const pending = new Map(); // marks that are shown, and still to be saved

async function loadVisits() {
  await findPersonAgain();
  const visits = await json("visits", who());
  const marks = new Map([
    ...visits.confirmed.map(({ id }) => [id, "confirm"]),
    ...visits.rejected.map(({ id }) => [id, "reject"]),
  ]);
  const lost = [...state.marks.keys()].filter((id) => !marks.has(id));
  if (lost.length) say(`Dropped ${plural(lost.length, "mark")} that the gallery no longer has: erased, or taken back elsewhere.`);
  set({ visits, marks });
}

export const refresh = inTurn(loadVisits);
export const hasUnsavedMarks = () => pending.size > 0 || (!isSaved() && state.marks.size > 0);
export const markOf = (id) => (pending.has(id) ? pending.get(id).how : state.marks.get(id));

async function saveMark(id, how) {
  await findPersonAgain();
  if (state.gallery.read_only) setPerson({ ...state.person, id: null }); // from here on, the page holds their marks
  else if (how || isSaved()) {
    const change = { [how ?? "clear"]: [id] };
    const person = await json(isSaved() ? "people/mark" : "people", { name: state.person.name || null, ...change });
    setPerson(person.confirmed.length || person.rejected.length ? person : { ...person, id: null });
  }
  const marks = new Map(state.marks);
  if (how) marks.set(id, how);
  else marks.delete(id);
  set({ marks });
}

// `how` is "confirm", "reject" or null. The cards stay as they are until the next search.
export function mark(id, how) {
  const wish = { how };
  pending.set(id, wish);
  set({ marks: state.marks, note: null });
  return inTurn(async () => {
    try {
      await saveMark(id, how);
    } finally {
      if (pending.get(id) === wish) pending.delete(id);
      set({ marks: state.marks });
    }
    await loadVisits();
  })();
}

// Footage can be indexed or erased while the page is open.
async function loadGallery() {
  const gallery = await json("gallery");
  if (JSON.stringify(gallery) !== JSON.stringify(state.gallery)) set({ gallery });
}

async function loadList(mode, { skip = 0, reveal = false } = {}) {
  set({ list: { ...state.list, busy: true, reveal: false } });
  try {
    if (state.filters.error) throw new Error(state.filters.error);
    await loadGallery();
    if (mode === "matches") await loadVisits();
    if (mode === "matches" && canSearch()) {
      const { matches } = await json("search", { ...who(), ...state.filters });
      return set({ list: { mode, items: matches, reveal } });
    }
    const { sightings, total } = await json("browse", { ...state.filters, skip });
    set({ list: { mode: "browse", items: sightings, total, skip, reveal } });
  } catch (error) {
    set({ list: { mode, items: [], error: error.message, reveal } });
    if (error.status) fail(error);
  }
}

const showMatches = () => loadList("matches", { reveal: true });
export const search = inTurn(showMatches);
export const browse = inTurn((skip = 0) => loadList("browse", { skip, reveal: true }));

export const filter = inTurn((filters) => {
  set({ filters });
  return loadList(state.list.mode);
});

// A picture of the person who is open, or of someone new.
export const usePicture = inTurn((picture, samePerson) => {
  const typedName = !state.marks.size && !isSaved() && state.person;
  if (!samePerson) leavePerson();
  set({ pictures: [...state.pictures, picture].slice(-MOST_PICTURES), person: typedName || state.person });
  return showMatches();
});

export const startFrom = inTurn(async (id, samePerson) => {
  if (!samePerson) leavePerson();
  await saveMark(id, "confirm");
  await showMatches();
});

function openPerson(person) {
  leavePerson();
  setPerson(person);
  return showMatches();
}

export const resume = inTurn(openPerson);

export const startAgain = inTurn(() => {
  const name = isSaved() && state.person.name;
  leavePerson();
  if (name) say(`${name} is saved under People.`);
  return loadList("browse");
});

export const rename = inTurn(async (to) => {
  try {
    await findPersonAgain();
    if (isSaved() && to) setPerson(await json("people/rename", { name: state.person.name, to }));
    else if (!isSaved()) set({ person: { id: null, name: to } });
  } finally {
    set({ person: state.person }); // a name that was refused gives way to the real one
  }
});

async function afterErasing(ids) {
  set({ gone: new Set([...state.gone, ...ids]) });
  await loadGallery();
}

export const erase = inTurn(async (id) => {
  await json("forget", { sightings: [id] });
  const marks = new Map([...state.marks].filter(([other]) => other !== id));
  const wasLast = state.marks.get(id) === "confirm" ? ![...marks.values()].includes("confirm") : !marks.size;
  set({ marks });
  if (wasLast && isSaved()) set({ ...nobody(), pictures: state.pictures });
  await afterErasing([id]);
  say("The sighting is erased.");
  await loadVisits();
});

// With no ids, only the name and the marks go.
export const erasePerson = inTurn(async (ids) => {
  const person = await findPersonAgain();
  if (!person) return;
  if (ids && person.confirmed.some((id) => !ids.includes(id))) {
    await loadVisits();
    return say("Nothing was erased, as more visits have been confirmed elsewhere. Look at them, and erase again.", true);
  }
  const { name } = person;
  await (ids ? json("forget", { name, sightings: ids }) : json("people/remove", { name }));
  leavePerson();
  await afterErasing(ids ?? []);
  say(ids ? "The person and their sightings are erased." : "The name and the marks are removed.");
  await loadList("browse");
});

// The report's file, or null if the person is gone. It is made out of turn, as it can take long.
export async function report(options) {
  await refresh();
  if (!state.visits.confirmed.length) return null;
  say("Making the report…");
  const name = `${state.person.name || "Visits"}.html`;
  return new File([await (await call("report", { ...known(), ...options })).blob()], name);
}

export const settled = () => queue;

export const start = inTurn(async () => {
  try {
    set({ gallery: await signIn(), trouble: "", note: null });
  } catch (error) {
    return set({ trouble: error.message });
  }
  if (canSearch()) return loadList(state.list.mode);
  const { people } = await json("people");
  const person = people.find(({ id }) => sessionStorage.person === `${state.gallery.id} ${id}`);
  return person ? openPerson(person) : loadList("browse");
});
