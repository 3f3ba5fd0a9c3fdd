// A picture on a canvas, with one box that the pointer or the keyboard moves.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SMALLEST = 4;
const LONGEST_SHOWN = 1600;
const LONGEST_SENT = 1024;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

export function draw(canvas, picture, box) {
  const scale = Math.min(1, LONGEST_SHOWN / Math.max(picture.width, picture.height));
  canvas.width = picture.width * scale;
  canvas.height = picture.height * scale;
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.drawImage(picture, 0, 0);
  if (!box) return;
  context.lineWidth = Math.max(2, picture.width / 200);
  context.strokeStyle = "#ffd400";
  context.strokeRect(...box);
}

export class Picker {
  constructor(canvas, onChosen) {
    this.canvas = canvas;
    let anchor = null;
    let before = null;
    canvas.addEventListener("pointerdown", (event) => {
      [anchor, before] = [this.point(event), this.box];
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!anchor) return;
      const [x, y] = this.point(event);
      const size = [Math.abs(x - anchor[0]), Math.abs(y - anchor[1])];
      if (Math.min(...size) >= SMALLEST) this.setBox([Math.min(x, anchor[0]), Math.min(y, anchor[1]), ...size]);
    });
    canvas.addEventListener("pointerup", () => {
      if (anchor && this.box !== before) onChosen();
      anchor = null;
    });
    canvas.addEventListener("keydown", (event) => {
      if (event.key === "Enter") onChosen();
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      const [dx, dy] = ARROWS[event.key].map((sign) => sign * Math.ceil(this.picture.width / 50));
      const [left, top, width, height] = this.box;
      this.setBox(event.shiftKey ? [left, top, width + dx, height + dy] : [left + dx, top + dy, width, height]);
    });
  }

  show(picture, box) {
    this.picture = picture;
    this.setBox(box ?? [0, 0, picture.width, picture.height]);
  }

  point(event) {
    const shown = this.canvas.getBoundingClientRect();
    return [
      clamp((event.clientX - shown.left) / shown.width, 0, 1) * this.picture.width,
      clamp((event.clientY - shown.top) / shown.height, 0, 1) * this.picture.height,
    ];
  }

  setBox([left, top, width, height]) {
    width = clamp(width, SMALLEST, this.picture.width);
    height = clamp(height, SMALLEST, this.picture.height);
    left = clamp(left, 0, this.picture.width - width);
    top = clamp(top, 0, this.picture.height - height);
    this.box = [left, top, width, height].map(Math.round);
    draw(this.canvas, this.picture, this.box);
  }

  // Only the box leaves the page, as base64 PNG.
  crop() {
    const [, , width, height] = this.box;
    const scale = Math.min(1, LONGEST_SENT / Math.max(width, height));
    const canvas = document.createElement("canvas");
    canvas.width = Math.ceil(width * scale);
    canvas.height = Math.ceil(height * scale);
    const context = canvas.getContext("2d");
    context.imageSmoothingQuality = "high";
    context.drawImage(this.picture, ...this.box, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL("image/png").split(",")[1];
  }
}
