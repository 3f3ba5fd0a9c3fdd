// Names and labels only ever go into textContent and attributes, never into markup.
import { Picker, draw } from "./picker.js";

const $ = (selector, within = document) => within.querySelector(selector);
const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
const plural = (count, word) => `${count.toLocaleString()} ${word}${count === 1 ? "" : "s"}`;
const fileName = (match) => match.source.split(/[\\/]/).pop();
const confirmed = new Map();
const rejected = new Set();
let latest = 0;

function say(text, isError = false) {
  $("#status").textContent = text;
  $("#status").classList.toggle("error", isError);
}

const reporting = (action) => async (...parts) => {
  try {
    await action(...parts);
  } catch (error) {
    say(error.message, true);
    $("#status").scrollIntoView({ block: "nearest" });
  }
};

async function call(path, body) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("The server does not answer. Is `passerby serve` still running?");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

async function describeGallery() {
  const { sightings, cameras } = await (await call("gallery")).json();
  const named = cameras.filter(({ camera }) => camera !== null);
  $("#summary").textContent = `${plural(sightings, "sighting")}, ${plural(named.length, "camera")}`;
  const chosen = $("#camera").value;
  const options = named.map(({ camera }) => new Option(camera, camera, false, camera === chosen));
  $("#camera").replaceChildren(new Option("All", ""), ...options);
}

const search = reporting(async () => {
  if (!picker.picture) throw new Error("Choose a picture first.");
  const time = (input) => (input.value ? new Date(input.value).toISOString() : null);
  const turn = ++latest;
  say("Searching…");
  const response = await call("search", {
    images: [{ data: picker.crop() }],
    sightings: [...confirmed.keys()],
    reject: [...rejected],
    cameras: $("#camera").value ? [$("#camera").value] : [],
    since: time($("#since")),
    until: time($("#until")),
    top: Number($("#top").value),
  });
  const { matches } = await response.json();
  if (turn === latest) showResults(matches);
});

const isSure = (match) => match.confident || confirmed.has(match.id);

function showResults(matches) {
  const confident = matches.filter((match) => match.confident).length;
  const verdict = confident ? `${confident} of ${matches.length} pass the threshold.` : `No ${confirmed.size ? "further " : ""}confident match.`;
  say(`${verdict} ${matches.length ? "These are leads for you to check, not identifications." : "No sighting fits the filters."}`);
  $("#feedback").hidden = !confirmed.size && !rejected.size;
  $("#feedback span").textContent = `${confirmed.size} confirmed, ${rejected.size} rejected.`;
  const focused = document.activeElement;
  const hadFocus = focused.closest("#matches, #feedback");
  $("#matches").replaceChildren(...[...confirmed.values(), ...matches].map(card));
  if (hadFocus) (document.getElementById(focused.id) ?? $(".card .view") ?? $("#status")).focus();
  const people = new Set(matches.filter(isSure).map((match) => match.person));
  const linked = matches.filter((match) => isSure(match) || people.has(match.person));
  showTimeline([...confirmed.values(), ...linked]);
}

function card(match) {
  const item = $("#card").content.firstElementChild.cloneNode(true);
  const standing = confirmed.has(match.id) ? " confirmed" : match.confident ? " confident" : match.doubt ? `, but ${match.doubt}` : "";
  item.classList.toggle("sure", isSure(match));
  if (match.thumbnail) Object.assign($("img", item), { src: `data:image/jpeg;base64,${match.thumbnail}`, alt: "" });
  $(".score", item).textContent = match.score.toFixed(2) + standing;
  $(".where", item).textContent = [match.camera, match.label].filter(Boolean).join(" · ");
  $(".when", item).textContent = when(match.time);
  $(".source", item).textContent = fileName(match) + (match.frame ? `, frame ${match.frame}` : "");
  $(".source", item).title = match.source;
  $(".confirm", item).setAttribute("aria-pressed", confirmed.has(match.id));
  const actions = {
    view: ["See in its frame", view],
    confirm: ["Same person", toggleConfirmed],
    reject: ["Other person", reject],
    erase: ["Erase", erase],
  };
  for (const [name, [label, action]] of Object.entries(actions)) {
    const button = $(`.${name}`, item);
    button.id = `${name}-${match.id}`;
    button.setAttribute("aria-label", `${label}: sighting ${match.id}`);
    button.onclick = reporting(() => action(match));
  }
  return item;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showTimeline(matches) {
  $("#path").hidden = !matches.length;
  if (!matches.length) return $("#timeline").replaceChildren();
  const start = (match) => Date.parse(match.time);
  const end = (match) => Date.parse(match.end ?? match.time);
  const first = Math.min(...matches.map(start));
  const last = Math.max(...matches.map(end));
  const share = (length) => `${(98 * length) / Math.max(last - first, 1)}%`;
  const bar = (match) => {
    const title = `${match.camera ?? "No camera"}, ${when(match.time)}`;
    const button = element("button", { type: "button", title, className: isSure(match) ? "sure" : "" });
    button.onclick = reporting(() => view(match));
    Object.assign(button.style, { left: share(start(match) - first), width: share(end(match) - start(match)) });
    return button;
  };
  const lanes = Map.groupBy(matches.toSorted((a, b) => start(a) - start(b)), (match) => match.camera);
  $("#timeline").replaceChildren(
    ...[...lanes].flatMap(([camera, visits]) => [
      element("span", {}, camera ?? "No camera"),
      element("div", { className: "lane" }, ...visits.map(bar)),
    ]),
    element("div", { className: "axis quiet" }, element("span", {}, when(first)), element("span", {}, when(last))),
  );
}

function toggleConfirmed(match) {
  if (!confirmed.delete(match.id)) confirmed.set(match.id, match);
  return search();
}

function reject(match) {
  confirmed.delete(match.id);
  rejected.add(match.id);
  return search();
}

// Not on "close": that event comes late, and could answer the next question.
function ask(dialog) {
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.oncancel = () => resolve("");
    dialog.onsubmit = (event) => {
      event.preventDefault();
      dialog.close();
      resolve(event.submitter.value);
    };
  });
}

async function erase(match) {
  $("#question").textContent = `Erase sighting ${match.id}, from ${fileName(match)}? This cannot be undone.`;
  if (!(await ask($("#eraser")))) return;
  await call("forget", { sightings: [match.id] });
  confirmed.delete(match.id);
  await describeGallery();
  await search();
}

async function view(match) {
  const picture = await createImageBitmap(await (await call(`sightings/${match.id}/frame`)).blob());
  $("#caption").textContent = `${fileName(match)}${match.frame ? `, frame ${match.frame}` : ""}`;
  draw($("#frame"), picture, match.box);
  if (await ask($("#viewer"))) await useQuery(picture, match.box);
}

function startAgain() {
  confirmed.clear();
  rejected.clear();
  return search();
}

async function useQuery(picture, box) {
  $("#picker").hidden = false;
  picker.show(picture, box);
  $("#canvas").focus();
  if (box || picture.height > 1.5 * picture.width) return startAgain();
  latest++;
  confirmed.clear();
  rejected.clear();
  showResults([]);
  say("This looks like a whole scene: draw a box round one person.");
}

const openFile = reporting(async (file) => {
  if (!file) return;
  const picture = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  });
  await useQuery(picture);
});

const signIn = reporting(() => {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) sessionStorage.token = token;
  history.replaceState(null, "", location.pathname);
  return describeGallery();
});

const picker = new Picker($("#canvas"), startAgain);
$("#file").onchange = (event) => openFile(event.target.files[0]);
$("#undo").onclick = startAgain;
$("#camera").onchange = () => picker.picture && search();
$("#query").onsubmit = (event) => {
  event.preventDefault();
  search();
};
document.onpaste = (event) => openFile(event.clipboardData.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  openFile(event.dataTransfer.files[0]);
};
window.onhashchange = signIn;
signIn();
