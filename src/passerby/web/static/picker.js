// A picture in which the user picks a person: one who was detected, or a box of their own.
import { json } from "./api.js";
import { $, button, element, lay, pictureUrl } from "./dom.js";
import { whoIsThis } from "./questions.js";
import * as store from "./store.js";

const LONGEST_SCENE = 3840;
const LONGEST_CROP = 1024;
const SHORTEST_DRAG = 8; // on the screen; less is a click that slipped
const ZOOM = 1.25;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const START = "Drop or paste a picture, or start from a sighting below.";
const KEYS = "Drag round the person. Or: 1 to 9 jump, arrows move (finely with Shift), + and − size, Enter searches.";

const [stage, canvas, own] = [$("#stage"), $("#picture"), $("#own-box")];
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const hint = (text) => ($("#hint").textContent = text);
let picture = null;
let box = null;

function paint(target, [left, top, width, height], longest) {
  const scale = Math.min(1, longest / Math.max(width, height));
  Object.assign(target, { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const context = Object.assign(target.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(picture, left, top, width, height, 0, 0, target.width, target.height);
  return target;
}

const base64 = (source, type) => source.toDataURL(`image/${type}`, 0.92).split(",")[1];
const whole = () => [0, 0, picture.width, picture.height];

function setPicture(bitmap) {
  picture = bitmap;
  box = null;
  own.hidden = true;
  $("#found").replaceChildren();
  stage.classList.remove("drawing");
  for (const id of ["viewport", "draw", "enlarge"]) $(`#${id}`).hidden = !bitmap;
}

export function clearPicture() {
  setPicture(null);
  enlarge(false);
  hint(START);
  canvas.width = 0;
}

export async function showPicture(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read. Choose a JPEG or PNG, or pick a person from the sightings.`);
  });
  setPicture(bitmap);
  paint(canvas, whole(), LONGEST_SCENE);
  stage.style.setProperty("--shape", bitmap.width / bitmap.height);
  hint("Looking for people…");
  const found = await json("detect", { data: base64(canvas, "jpeg") }).catch((error) => {
    store.fail(error);
    return { scene: true, boxes: [] };
  });
  if (picture !== bitmap) return;
  $("#who").classList.toggle("crop", !found.scene);
  if (!found.scene) {
    hint("The whole picture is taken as one person.");
    return choose(whole());
  }
  const scale = bitmap.width / canvas.width;
  const people = found.boxes.map((sides, index) => personButton(sides.map((side) => side * scale), index + 1));
  $("#found").replaceChildren(...people);
  hint(people.length ? "Click the person, or drag your own box round them." : "Nobody was found in this picture. Drag a box round the person.");
  $("#who").scrollIntoView({ block: "nearest" });
  (people[0] ?? $("#draw")).focus({ preventScroll: true });
}

function personButton(sides, number) {
  const made = button({ className: "box", ariaLabel: `Person ${number} from the left`, onclick: () => choose(sides, made) });
  made.style.zIndex = Math.round(1000 * (1 - sides[3] / picture.height)); // smaller ones lie on top
  made.onkeydown = (event) => {
    if (!(event.key in ARROWS)) return;
    startBox(sides);
    adjust(event);
  };
  return lay(made, sides, picture);
}

async function choose(sides, shown) {
  const crop = base64(paint(element("canvas"), sides.map(Math.round), LONGEST_CROP), "png");
  const answer = await whoIsThis(element("img", { className: "thumbnail", src: pictureUrl(crop, "png"), alt: "" }));
  if (!answer) return;
  for (const other of stage.querySelectorAll(".box")) other.classList.toggle("chosen", other === shown);
  own.hidden = shown !== own;
  stage.classList.remove("drawing");
  enlarge(false);
  await store.usePicture(crop, answer === "same");
}

function setBox([left, top, width, height]) {
  width = clamp(width, Math.min(4, picture.width), picture.width);
  height = clamp(height, Math.min(4, picture.height), picture.height);
  box = [clamp(left, 0, picture.width - width), clamp(top, 0, picture.height - height), width, height];
  lay(own, box, picture).hidden = false;
}

function startBox(sides) {
  setBox(sides);
  stage.classList.add("drawing"); // a finger now draws, where it used to scroll
  hint(KEYS);
  own.focus();
}

const around = (x, y, width, height) => [x - width / 2, y - height / 2, width, height];

function adjust(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const [left, top, width, height] = box;
  const [x, y] = [left + width / 2, top + height / 2];
  const zoom = { "+": ZOOM, "=": ZOOM, "-": 1 / ZOOM }[event.key];
  if (event.key in ARROWS) {
    const [across, down] = ARROWS[event.key].map((sign) => sign * width * (event.shiftKey ? 0.1 : 0.5));
    setBox([left + across, top + down, width, height]);
  } else if (/^[1-9]$/.test(event.key)) {
    const ninth = event.key - 1;
    setBox(around((((ninth % 3) + 0.5) * picture.width) / 3, ((Math.floor(ninth / 3) + 0.5) * picture.height) / 3, width, height));
  } else if (zoom) setBox(around(x, y, width * zoom, height * zoom));
  else if (event.key === "Enter") choose(box, own).catch(store.fail);
  else return;
  event.preventDefault();
  own.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function point({ clientX, clientY }) {
  const shown = canvas.getBoundingClientRect();
  return [clamp((clientX - shown.left) / shown.width, 0, 1) * picture.width, clamp((clientY - shown.top) / shown.height, 0, 1) * picture.height];
}

function drag(down) {
  if (down.button) return;
  const [anchor, listening] = [point(down), new AbortController()];
  const on = (name, handle) => window.addEventListener(name, handle, { signal: listening.signal });
  let drawn = false;
  on("pointermove", (event) => {
    if (Math.min(Math.abs(event.clientX - down.clientX), Math.abs(event.clientY - down.clientY)) < SHORTEST_DRAG) return;
    stage.setPointerCapture(event.pointerId); // so that letting go is no click on a detected person
    const [x, y] = point(event);
    setBox([Math.min(x, anchor[0]), Math.min(y, anchor[1]), Math.abs(x - anchor[0]), Math.abs(y - anchor[1])]);
    drawn = true;
  });
  on("pointercancel", () => listening.abort());
  on("pointerup", () => {
    listening.abort();
    if (drawn) choose(box, own).catch(store.fail);
  });
}

function enlarge(large) {
  $("#who").classList.toggle("large", large);
  $("#enlarge").textContent = large ? "Shrink" : "Enlarge";
}

const open = (file) => file && showPicture(file).catch(store.fail);

hint(START);
stage.onpointerdown = drag;
own.onkeydown = adjust;
$("#draw").onclick = () => startBox(around(picture.width / 2, picture.height / 2, picture.height / 7, picture.height / 3));
$("#enlarge").onclick = () => enlarge(!$("#who").classList.contains("large"));
$("#who").addEventListener("keydown", (event) => event.key === "Escape" && enlarge(false));
$("#file").onchange = ({ target }) => {
  open(target.files[0]);
  target.value = ""; // or choosing the same file again would be no change
};
document.onpaste = (event) => open(event.clipboardData.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  open(event.dataTransfer.files[0]);
};
