// A picture that pans and zooms.

import { h, picture } from "./dom.js";

export class Canvas {
  constructor(onClick) {
    this.sheet = h(".sheet");
    this.element = h(".canvas", {}, this.sheet);
    this.place = { x: 0, y: 0, scale: 1 };
    this.fitted = true; // Until the user moves it, it follows the size of the window.
    this.element.onpointerdown = (event) => this.drag(event, onClick);
    this.element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    new ResizeObserver(() => this.fitted && this.fit()).observe(this.element);
  }

  show(svg) {
    this.svg = picture(svg);
    this.size = { width: +this.svg.getAttribute("width"), height: +this.svg.getAttribute("height") };
    this.sheet.replaceChildren(this.svg);
  }

  find(id) {
    return this.svg?.querySelector(`.box[data-id="${id}"], .frame[data-id="${id}"]`);
  }

  move(x, y, scale = this.place.scale) {
    this.place = { x, y, scale };
    this.fitted = false;
    this.sheet.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  get fittingScale() {
    const { clientWidth, clientHeight } = this.element;
    return Math.min(clientWidth / this.size.width, clientHeight / this.size.height, 1.25);
  }

  fit() {
    if (!this.svg) return;
    const { clientWidth, clientHeight } = this.element;
    const scale = this.fittingScale;
    this.move((clientWidth - this.size.width * scale) / 2, (clientHeight - this.size.height * scale) / 2, scale);
    this.fitted = true;
  }

  zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    const { place } = this;
    factor = Math.min(Math.max(place.scale * factor, 0.05), 4) / place.scale;
    this.move(x - (x - place.x) * factor, y - (y - place.y) * factor, place.scale * factor);
  }

  // Pans only if the item is out of sight, so that the picture stays still otherwise.
  bringIntoView(id) {
    const box = this.find(id)?.getBoundingClientRect();
    if (!box) return;
    const window = this.element.getBoundingClientRect();
    const shift = (low, high) => {
      if (box[low] >= window[low] && box[high] <= window[high]) return 0;
      const slack = window[high] - window[low] - (box[high] - box[low]);
      return window[low] + Math.max(slack / 2, 10) - box[low];
    };
    const [x, y] = [shift("left", "right"), shift("top", "bottom")];
    if (x || y) this.move(this.place.x + x, this.place.y + y);
  }

  // After a new layout: all of it if that stays readable, and otherwise the item, at a readable size.
  settleOn(id) {
    this.fit();
    if (id === undefined || this.place.scale >= 0.65) return;
    this.zoom(0.8 / this.place.scale);
    this.bringIntoView(id);
  }

  wheel(event) {
    const focused = this.element.closest(".te").matches(":focus-within");
    if (!focused && !event.ctrlKey) return; // Scrolling past the widget scrolls the notebook.
    event.preventDefault();
    const window = this.element.getBoundingClientRect();
    this.zoom(Math.exp(-event.deltaY / 400), event.clientX - window.left, event.clientY - window.top);
  }

  drag(start, onClick) {
    if (start.button) return;
    const from = this.place;
    let dragged = false;
    this.element.setPointerCapture(start.pointerId);
    this.element.onpointermove = (event) => {
      const [x, y] = [event.clientX - start.clientX, event.clientY - start.clientY];
      dragged ||= Math.hypot(x, y) > 4;
      if (dragged) this.move(from.x + x, from.y + y);
    };
    this.element.onpointerup = this.element.onpointercancel = (event) => {
      this.element.onpointermove = this.element.onpointerup = null;
      if (!dragged && event.type === "pointerup") onClick(start.target, event.timeStamp);
    };
  }
}
