// A canvas that stays sharp, repaints at most once a frame, and turns input into gestures.

import { onThemeChange } from "../shared/theme.js";
import { tooltip } from "./pieces.js";

const CLICK_SLOP = 4;
const FAMILY = getComputedStyle(document.documentElement).getPropertyValue("--sans");

export const font = (size, weight = 400) => `${weight} ${size}px ${FAMILY}`;

export class Surface {
  /**
   * `owner` has paint(context), pan(dx, dy), zoom(factor, x, y), click(x, y), describe(x, y) for
   * a tooltip's lines, press(event) and scroll(dx, dy); the last two say whether they acted.
   */
  constructor(canvas, owner) {
    Object.assign(this, { canvas, owner, pointers: new Map(), pending: false });
    this.context = canvas.getContext("2d");
    new ResizeObserver(() => this.paint()).observe(canvas);
    onThemeChange(() => this.repaint());
    canvas.addEventListener("pointerdown", (event) => this.down(event));
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => this.up(event));
    canvas.addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
    canvas.addEventListener("pointerleave", (event) => tooltip(event, null));
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.key(event));
    for (const name of ["focus", "blur"]) canvas.addEventListener(name, () => this.repaint());
  }

  get width() {
    return this.canvas.clientWidth;
  }

  get height() {
    return this.canvas.clientHeight;
  }

  repaint() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => this.paint());
  }

  paint() {
    this.pending = false;
    const { canvas, context, width, height } = this;
    if (!width || !height) return;
    const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) {
      Object.assign(canvas, { width: across, height: down });
    }
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    context.textBaseline = "middle";
    this.owner.paint(context);
  }

  down(event) {
    if (event.button !== 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    this.travelled = this.pointers.size > 1 ? Infinity : 0;
    tooltip(event, null);
  }

  move(event) {
    const { offsetX: x, offsetY: y, pointerId } = event;
    if (!this.pointers.has(pointerId)) {
      const lines = this.owner.describe(x, y);
      this.canvas.style.cursor = lines ? "pointer" : "grab";
      return tooltip(event, lines);
    }
    const [lastX, lastY] = this.pointers.get(pointerId);
    this.pointers.set(pointerId, [x, y]);
    this.travelled += Math.hypot(x - lastX, y - lastY);
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    if (other) {
      const distance = (px, py) => Math.hypot(px - other[0], py - other[1]) || 1;
      this.owner.zoom(distance(x, y) / distance(lastX, lastY), ...other);
    } else {
      this.owner.pan(x - lastX, y - lastY);
    }
    this.repaint();
  }

  up(event) {
    if (this.pointers.delete(event.pointerId) && this.travelled < CLICK_SLOP) {
      this.owner.click(event.offsetX, event.offsetY);
      this.repaint();
    }
  }

  wheel(event) {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 24;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    // A pinch on a touchpad arrives as Ctrl and the wheel.
    if (event.ctrlKey || event.metaKey) {
      const step = Math.max(-30, Math.min(30, dy));
      this.owner.zoom(Math.exp(-step / 120), event.offsetX, event.offsetY);
    } else if (!this.owner.scroll(-dx, -dy)) {
      return;
    }
    event.preventDefault();
    tooltip(event, null);
    this.repaint();
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const factor = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 }[event.key];
    if (factor) this.owner.zoom(factor, this.width / 2, this.height / 2);
    else if (!this.owner.press(event)) return;
    event.preventDefault();
    this.repaint();
  }
}

/** The text, cut to fit in the context's font. A path keeps its end, anything else its start. */
export function fitText(context, text, room, keepEnd = false) {
  if (context.measureText(text).width <= room) return text;
  const cut = (length) =>
    keepEnd ? `…${text.slice(text.length - length)}` : `${text.slice(0, length)}…`;
  let [low, high] = [0, Math.min(text.length, room)];
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (context.measureText(cut(middle)).width <= room) low = middle;
    else high = middle;
  }
  return low < 5 ? "" : cut(low);
}
