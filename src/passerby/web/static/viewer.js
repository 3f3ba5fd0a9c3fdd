// One sighting in its source: a video that plays, a still picture, or why there is neither.
import { call } from "./api.js";
import { $, download, element, fileName, isVideo, lay, summary, thumbnail } from "./dom.js";
import { showPicture } from "./picker.js";
import * as store from "./store.js";

const MP4 = 'video/mp4; codecs="avc1.640028"';
const AHEAD = 120; // seconds that are fetched before they are played, as a browser's buffer is small
const dialog = $("#viewer");
const once = (target, name) => new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));
let shown = new AbortController();

const frameOf = async ({ id }, signal) => (await call(`sightings/${id}/frame`, undefined, { signal })).blob();

// These need the source.
function offer(isThere) {
  $("#save-clip").disabled = $("#pick-here").disabled = !isThere;
}

function tell(text, isError = false) {
  Object.assign($("#viewer-note"), { textContent: text, className: isError ? "error" : "quiet" });
}

// A video element cannot send the token, so the page fetches the stream and feeds it in.
async function play({ id }, signal) {
  if (!window.MediaSource?.isTypeSupported(MP4)) throw new Error("This browser cannot play H.264 video. Save the clip, and open it in a player.");
  const stream = (await call(`sightings/${id}/video`, undefined, { signal })).body.getReader();
  const source = new MediaSource();
  const video = element("video", { src: URL.createObjectURL(source), controls: true, autoplay: true, muted: true, playsInline: true });
  $("#screen").replaceChildren(video);
  offer(true);
  await once(source, "sourceopen");
  URL.revokeObjectURL(video.src);
  const buffer = source.addSourceBuffer(MP4);
  for (let part; !(part = await stream.read()).done; ) {
    buffer.appendBuffer(part.value);
    await once(buffer, "updateend");
    const { buffered } = buffer;
    while (buffered.length && buffered.end(buffered.length - 1) > video.currentTime + AHEAD) await once(video, "timeupdate");
  }
  source.endOfStream();
}

async function showStill(sighting, signal) {
  const picture = await createImageBitmap(await frameOf(sighting, signal));
  const canvas = element("canvas", { width: picture.width, height: picture.height });
  canvas.getContext("2d").drawImage(picture, 0, 0);
  const box = sighting.box && lay(element("div", { className: "box chosen" }), sighting.box, picture);
  return element("div", { className: "still" }, canvas, box);
}

async function saveClip({ id }, signal) {
  $("#save-clip").disabled = true;
  tell("Making the clip…");
  const blur = $("#clip-blur").checked;
  try {
    download(await (await call(`sightings/${id}/clip`, { blur })).blob(), `Sighting ${id}.mp4`);
    if (!signal.aborted) tell(`The clip is in your downloads.${blur ? " Blurring can miss someone, so watch it before you hand it over." : ""}`);
  } catch (error) {
    if (signal.aborted) store.fail(error);
    else tell(error.message, true);
  }
  if (!signal.aborted) $("#save-clip").disabled = false;
}

export async function view(sighting) {
  shown.abort();
  const { signal } = (shown = new AbortController());
  $("#caption").textContent = summary(sighting);
  $("#origin").textContent = `${fileName(sighting)}${isVideo(sighting) ? `, frame ${sighting.frame}` : ""} · sighting ${sighting.id}`;
  $("#screen").replaceChildren();
  $("#clip-blur").checked = true;
  $("#save-clip").hidden = $("#clip-blurring").hidden = !isVideo(sighting);
  offer(false);
  tell("");
  dialog.showModal();
  $("#save-clip").onclick = () => saveClip(sighting, signal);
  $("#pick-here").onclick = () => {
    dialog.close();
    frameOf(sighting).then(showPicture).catch(store.fail);
  };
  const failure = isVideo(sighting) && (await play(sighting, signal).catch((error) => error));
  if (isVideo(sighting) && !failure) return;
  const still = await showStill(sighting, signal).catch((error) => error);
  if (signal.aborted) return;
  const isGone = still instanceof Error;
  $("#screen").replaceChildren(isGone ? thumbnail(sighting) : still);
  offer(!isGone);
  if (isGone || failure) tell((isGone ? still : failure).message, true);
}

dialog.onclose = () => {
  if (dialog.open) return; // this event comes late, and another sighting may be open by now
  shown.abort();
  $("#screen").replaceChildren();
};
