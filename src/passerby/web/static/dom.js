// Small helpers. Names and labels only ever become text nodes and attributes, never markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const button = (properties, ...children) => element("button", { type: "button", ...properties }, ...children);
export const quiet = (text) => element("span", { className: "quiet" }, text);
export const plural = (count, word) => `${count.toLocaleString()} ${word}${count === 1 ? "" : "s"}`;

const DAY = new Intl.DateTimeFormat([], { dateStyle: "medium" });
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
export const day = (time) => DAY.format(new Date(time));
export const clock = (time) => CLOCK.format(new Date(time));
export const isVideo = ({ time, end }) => Date.parse(end) > Date.parse(time);
export const span = (sighting) => clock(sighting.time) + (isVideo(sighting) ? `–${clock(sighting.end)}` : "");
export const place = ({ camera }) => camera ?? "No camera";
export const summary = (sighting) => `${place(sighting)}, ${day(sighting.time)}, ${span(sighting)}`;
export const fileName = ({ source }) => (source.includes("://") ? source : source.split(/[\\/]/).pop());
export const pictureUrl = (base64, type = "jpeg") => `data:image/${type};base64,${base64}`;

export const thumbnail = (sighting) =>
  sighting.thumbnail
    ? element("img", { className: "thumbnail", src: pictureUrl(sighting.thumbnail), alt: "" })
    : element("span", { className: "thumbnail quiet" }, "No picture");

// Lays a box, in a picture's pixels, over the element that shows the picture.
export function lay(target, [left, top, width, height], picture) {
  const [across, down] = [100 / picture.width, 100 / picture.height];
  Object.assign(target.style, { left: `${left * across}%`, top: `${top * down}%`, width: `${width * across}%`, height: `${height * down}%` });
  return target;
}

// Replaces what is inside, leaving alone what stays, and gives the focus back to the element with the same id.
export function refill(container, children, fallback) {
  const focused = container.contains(document.activeElement) && document.activeElement.id;
  for (const child of [...container.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => container.children[index] === child || container.insertBefore(child, container.children[index] ?? null));
  if (focused) (document.getElementById(focused) ?? fallback)?.focus({ preventScroll: true });
}

export function download(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
