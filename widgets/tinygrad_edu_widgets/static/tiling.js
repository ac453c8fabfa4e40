// Steps through one or more Tiling records. They share the buttons, so that kernels can be compared as they go.

import { button, h } from "./dom.js";
import { CpuTilingPane } from "./tiling_cpu.js";
import { TilingPane } from "./tiling_pane.js";

class TilingView {
  constructor(tilings, host) {
    this.host = host;
    this.level = 0;
    this.unit = 0; // Which warp or thread, at a level that has several.
    this.panes = tilings.map((tiling) => new (tiling.assembly ? CpuTilingPane : TilingPane)(tiling, this));
    this.lead = this.panes.reduce((most, pane) => (pane.count > most.count ? pane : most));
    this.keys = {
      Home: () => this.seek(0),
      ArrowLeft: () => this.move(-1),
      ArrowRight: () => this.move(1),
      End: () => this.seek(this.lead.count - 1),
      ArrowUp: () => this.zoom(this.level - 1),
      ArrowDown: () => this.zoom(this.level + 1),
      " ": () => this.togglePlay(),
    };
    this.back = button("Back", "One step back (←)", this.keys.ArrowLeft);
    this.step = button("Step", "The next phase (→)", this.keys.ArrowRight);
    this.play = button("Play", "Step on and on (Space)", this.keys[" "]);
    this.slider = h("input", { type: "range", min: 0, max: this.lead.count - 1, ariaLabel: "Timeline" });
    this.slider.oninput = () => this.seek(+this.slider.value);
    this.levels = tilings[0].levels.map(({ name }, level) => button(name, "Zoom (↑ and ↓)", () => this.zoom(level)));
    this.units = h("select", { ariaLabel: "Which one", onchange: () => this.zoom(this.level, +this.units.value) });

    const key = (name, words) => h("span", {}, h(`span.swatch.${name}`), words);
    const legend = h("span.legend", {}, key("read", "read"), key("written", "written"), key("copied", "its copy is used"), key("others", "by others"));
    this.element = h(
      ".te.tiling",
      { tabIndex: 0 },
      h(".bar", {}, button("⇤", "Go to the start", this.keys.Home), this.back, this.step, this.play, this.slider),
      h(".bar", {}, "Zoom:", this.levels, this.units, legend),
      h(".panes", {}, this.panes.map((pane) => pane.element)),
    );
    this.element.dataset.lmSuppressShortcuts = true; // Else JupyterLab takes the arrow keys to move between cells.
    this.element.onkeydown = (event) => {
      if (!this.keys[event.key] || event.target.matches("select, input") || (event.key === " " && event.target.matches("button"))) return;
      event.preventDefault();
      event.stopPropagation();
      this.keys[event.key]();
    };
    this.zoom(0);
  }

  // With other tile sizes, a kernel has other steps.
  replace(old, pane) {
    this.panes[this.panes.indexOf(old)] = pane;
    old.element.replaceWith(pane.element);
    this.lead = this.panes.reduce((most, each) => (each.count > most.count ? each : most));
    this.slider.max = this.lead.count - 1;
    this.seek(0);
  }

  // Each kernel takes one step of its own, so one that needs fewer finishes first.
  move(by) {
    const reached = this.lead.position;
    for (const pane of this.panes) if (by > 0 || pane.position >= reached) pane.seek(pane.position + by);
    this.update();
  }

  seek(position) {
    for (const pane of this.panes) pane.seek(position);
    this.update();
  }

  zoom(level, unit) {
    const { levels, workers } = this.panes[0].tiling;
    level = Math.max(0, Math.min(level, levels.length - 1));
    const size = levels[level].workers;
    this.unit = unit ?? Math.floor((this.unit * levels[this.level].workers) / size);
    this.level = level;
    const count = Math.ceil(workers.length / size);
    this.units.replaceChildren(...Array.from({ length: count }, (_, at) => h("option", { value: at }, size > 1 ? at : workers[at])));
    Object.assign(this.units, { value: this.unit, hidden: count < 2 });
    this.update();
  }

  togglePlay() {
    this.timer = this.timer ? clearInterval(this.timer) : setInterval(() => this.tick(), this.lead.count > 30 ? 250 : 900);
    if (this.timer && this.atEnd) this.seek(0);
    this.update();
  }

  tick() {
    this.move(1);
    if (this.atEnd || !this.element.isConnected) this.togglePlay();
  }

  get atEnd() {
    return this.panes.every((pane) => pane.position === pane.count - 1);
  }

  update() {
    this.slider.value = this.lead.position;
    this.play.textContent = this.timer ? "Pause" : "Play";
    this.back.ariaDisabled = this.panes.every((pane) => !pane.position);
    this.step.ariaDisabled = this.atEnd;
    this.levels.forEach((each, level) => (each.ariaPressed = level === this.level));
    for (const pane of this.panes) pane.draw();
  }
}

export function tilingView({ tilings }, host) {
  return new TilingView(tilings, host).element;
}
