// The graph explorer and the backward debugger. `host.ask(question, arguments)` reaches the kernel, or a saved page.

import { Canvas } from "./canvas.js";
import { Controls } from "./controls.js";
import { button, download, h, shape } from "./dom.js";
import { itemPanel, overviewPanel, stepPanel } from "./panels.js";

export class Explorer {
  constructor(host, start) {
    Object.assign(this, { host, start, opened: new Set(start.opened), coloured: false, selected: null });
    Object.assign(this, { steps: [], position: 0, part: null, seed: start.seed, breakpoints: [], culprit: null });
    this.queue = Promise.resolve();
    this.canvas = new Canvas((target, time) => this.click(target, time));
    this.controls = start.plan && new Controls(this);
    this.panel = h(".panel", { ariaLive: "polite" });
    this.status = h(".status", { role: "status" });
    this.element = h(".te", { tabIndex: 0 }, this.controls?.element, this.toolbar(), h(".main", {}, this.canvas.element, this.panel), this.status);
    this.element.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab would take the arrow keys.
    this.element.onkeydown = (event) => this.key(event);
    if (start.picture.svg) this.canvas.show(start.picture.svg);
    // A tall picture gets a taller widget, up to about a screen.
    this.element.style.setProperty("--wanted", `${(this.canvas.size?.height ?? 0) * 0.85 + (start.plan ? 110 : 70)}px`);
    this.say(start.picture.error ?? host.note);
    if (start.state) this.take(start.state);
    this.inTurn(() => this.update());
    if (start.coloured) this.inTurn(() => this.colour(true));
    host.onMoved = () => this.catchUp();
    if (start.plan && host.isLive) this.catchUp();
  }

  // A cell has moved the stepper, perhaps many times.
  catchUp() {
    if (!this.catchingUp) this.inTurn(() => ((this.catchingUp = false), this.tell("state")));
    this.catchingUp = true;
  }

  toolbar() {
    const { canvas, host } = this;
    this.search = h("input", { type: "search", placeholder: "Search names, ops, lines", ariaLabel: "Search" });
    this.search.oninput = () => this.find(false);
    this.search.onkeydown = (event) => event.key === "Enter" && this.inTurn(() => this.find(true));
    this.colours = h("input", { type: "checkbox", onchange: () => this.inTurn(() => this.colour(this.colours.checked)) });
    const sample = ([label, stroke, width, dashes]) =>
      h("span", {}, shape("svg", { width: 18, height: 8 }, shape("path", { d: "M0,4h18", stroke, "stroke-width": width, "stroke-dasharray": dashes })), label);
    this.legend = h("span.legend", { hidden: true }, LEVELS.map(sample));
    const save = async () => {
      this.say("Making the page…");
      const { html, error } = await this.ask("html");
      this.say(error);
      if (html) download("graph.html", html);
    };
    return h(
      ".bar",
      {},
      this.search,
      button("Fit", "Show the whole picture (F)", () => canvas.fit()),
      button("+", "Zoom in (+)", () => canvas.zoom(1.25)),
      button("−", "Zoom out (-)", () => canvas.zoom(0.8)),
      button("Refold", "Fold as at the start", () => this.inTurn(() => this.lay(new Set(this.start.opened)))),
      host.isLive && button("Save page", "One HTML file that works with no kernel", save),
      !this.start.isCompiled && h("label", {}, this.colours, "Gradient size"),
      this.legend,
    );
  }

  // Items.

  title = (id) => this.start.texts[this.start.title[id]];
  kind = (id) => this.start.texts[this.start.kind[id]];
  boxOf = (id) => this.ancestors(id).find((each) => !this.opened.has(each)) ?? id;

  ancestors(id) {
    const parent = this.start.parent[id];
    return parent >= 0 ? [...this.ancestors(parent), parent] : [];
  }

  // Asking. Actions wait for each other, so that quick presses are neither lost nor mixed up.

  ask = (question, parameters = {}) => this.host.ask(question, parameters);

  inTurn(action) {
    const busy = setTimeout(() => this.element.classList.add("waiting"), 400);
    this.queue = this.queue.then(action).catch((error) => this.say(String(error)));
    return this.queue.then(() => (clearTimeout(busy), this.element.classList.remove("waiting")));
  }

  say(text) {
    this.status.textContent = text ?? "";
  }

  take({ from, steps, position, breakpoints, stoppedBy, culprit }) {
    this.steps = this.steps.slice(0, from).concat(steps);
    Object.assign(this, { position, breakpoints, stoppedBy, culprit });
  }

  async tell(question, parameters = {}, choosePart = () => null) {
    const answer = await this.ask(question, { ...parameters, known: this.steps.length });
    this.say(answer.error ?? this.host.note);
    this.take(answer.error ? await this.ask("state", { known: this.steps.length }) : answer);
    await (question === "breakpoint" ? this.update() : this.showPart(choosePart()));
  }

  seek = (position, choosePart) => this.tell("seek", { position }, choosePart);

  async showPart(part) {
    Object.assign(this, { part, selected: null });
    await this.update();
    if (this.current !== undefined) this.canvas.bringIntoView(this.boxOf(this.current));
  }

  get current() {
    if (!this.start.plan || !this.position) return undefined;
    return this.part === null ? this.start.plan[this.position - 1] : this.steps[this.position - 1].parts[this.part].node;
  }

  // Without a stepper, gradients come from a trial backward, once something needs them.
  async loadGradients() {
    if (this.start.plan || this.trial) return;
    const { steps, seed, note, error } = (this.trial = await this.ask("gradients"));
    if (steps) Object.assign(this, { steps, seed, position: steps.length });
    this.say(note ?? (this.coloured ? `Edges cannot be coloured. ${error}` : ""));
  }

  async colour(on) {
    this.coloured = this.colours.checked = on;
    this.legend.hidden = !on;
    this.ask("coloured", { on });
    if (on && this.trial?.error) this.trial = null;
    if (on) await this.loadGradients();
    await this.update();
  }

  // Folding, choosing and searching.

  async lay(opened, focus) {
    const view = await this.ask("view", { opened: [...opened], focus });
    this.say(view.error);
    if (view.error) return;
    this.opened = new Set(view.opened ?? opened);
    if (!this.controls?.parts) this.part = null;
    this.canvas.show(view.svg);
    this.canvas.settleOn(focus === undefined ? undefined : this.boxOf(focus));
    await this.update();
  }

  async open(ids, focus) {
    if (!ids.every((id) => this.opened.has(id))) await this.lay(new Set([...this.opened, ...ids]), focus);
  }

  toggle(id) {
    if (!this.opened.has(id)) return this.open([id], id);
    return this.lay(new Set([...this.opened].filter((each) => each !== id && !this.ancestors(each).includes(id))), id);
  }

  select(id) {
    return this.inTurn(() => ((this.selected = id), this.update()));
  }

  reveal = (id) => this.inTurn(() => this.goTo(id));

  async goTo(id) {
    this.selected = id;
    await this.open(this.ancestors(id), id);
    await this.update();
    this.canvas.bringIntoView(this.boxOf(id));
  }

  click(target, time) {
    const item = target.closest("[data-id]");
    const id = item ? +item.dataset.id : null;
    const twice = this.clicked?.id === id && time - this.clicked.time < 400;
    this.clicked = { id, time };
    this.element.focus({ preventScroll: true });
    const folds = item && (item.matches(".frame") || item.querySelector(".fold"));
    if (target.closest(".fold") || (twice && folds)) this.inTurn(() => this.toggle(id));
    else this.select(id);
  }

  async find(next) {
    const { texts, title, about } = this.start;
    const wanted = this.search.value.trim().toLowerCase();
    const has = texts.map((text) => Boolean(wanted) && text.toLowerCase().includes(wanted));
    const byTitle = [...title.keys()].filter((id) => has[title[id]]);
    this.found = byTitle.length ? byTitle : [...about.keys()].filter((id) => has[about[id]]);
    const at = (this.found.indexOf(this.selected) + 1) % this.found.length;
    if (next && this.found.length) await this.goTo(this.found[at]);
    else this.paint();
    const count = `${this.found.length} found${this.trial?.note ? `. ${this.trial.note.slice(0, -1)}` : ""}`;
    this.say(!wanted ? "" : next && this.found.length ? `${at + 1} of ${count}` : `${count}. Enter goes to the next.`);
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    event.stopPropagation();
    if (event.target.matches("input, select") || (event.key === " " && event.target.matches("button, summary"))) return;
    const { canvas } = this;
    const own = { f: () => canvas.fit(), "+": () => canvas.zoom(1.25), "-": () => canvas.zoom(0.8), "/": () => this.search.focus(), Escape: () => this.select(null) };
    own.o = () => this.selected !== null && this.inTurn(() => this.toggle(this.selected));
    const action = this.controls?.keys[event.key] ?? own[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  // Showing.

  // Goes through the flows up to the current step: the last that reached each node, and the largest on each edge.
  replay() {
    const [arrived, levels, visited] = [new Map(), new Map(), new Set()];
    for (let number = 1; number <= this.position; number++) {
      const { parts } = this.steps[number - 1];
      const taken = number === this.position && this.part !== null ? parts.slice(0, this.part + 1) : parts;
      taken.forEach(({ node, flows }, part) => {
        visited.add(node);
        flows.forEach(([to, from, level, text], flow) => {
          const edge = `${this.boxOf(to)} ${this.boxOf(from)}`;
          levels.set(edge, Math.max(levels.get(edge) ?? 0, level));
          if (!visited.has(to)) arrived.set(to, { text, number, part, flow });
        });
      });
    }
    return { arrived, levels, visited };
  }

  paint() {
    const { arrived, levels, visited } = this.replay();
    const { result, kept } = this.start;
    const boxes = (ids) => new Set([...ids].map(this.boxOf));
    const [done, found] = [boxes(this.start.plan ? visited : []), boxes(this.found ?? [])];
    const parts = this.current === undefined ? [] : this.steps[this.position - 1].parts;
    const active = this.part === null ? parts : [parts[this.part]];
    const here = boxes(active.map(({ node }) => node));
    const flowing = new Set(active.flatMap(({ flows }) => flows.map(([to, from]) => `${this.boxOf(to)} ${this.boxOf(from)}`)));
    const chosen = this.selected === null ? null : this.boxOf(this.selected);
    for (const element of this.canvas.svg?.querySelectorAll("[data-id]") ?? []) {
      const id = +element.dataset.id;
      const states = { done: done.has(id), current: here.has(id), found: found.has(id), selected: chosen === id };
      for (const [name, on] of Object.entries(states)) element.classList.toggle(name, on);
      const line = element.querySelector("[data-room]");
      if (!line) continue;
      const isRoot = result[id] === result[this.start.root];
      line.textContent = arrived.get(result[id])?.text ?? ((isRoot && this.seed) || kept[result[id]] || "");
      line.setAttribute("font-size", 11 * Math.min(1, line.dataset.room / line.textContent.length));
    }
    for (const edge of this.canvas.svg?.querySelectorAll(".edge") ?? []) {
      const name = `${edge.dataset.from} ${edge.dataset.to}`;
      const [label, colour, width, dashes] = (this.coloured && LEVELS[levels.get(name)]) || ["", "", "", ""];
      edge.classList.toggle("flowing", flowing.has(name));
      edge.dataset.size = label;
      Object.assign(edge.style, { stroke: colour, fill: colour });
      Object.assign(edge.firstChild.style, { strokeWidth: width, strokeDasharray: dashes });
    }
    return arrived;
  }

  async gradientOf(id, arrived, item) {
    const where = arrived.get(this.start.result[id]);
    const isRoot = this.start.result[id] === this.start.result[this.start.root];
    if (!this.start.plan && item.grad) return item.grad; // What the real backward left.
    if (!where) return isRoot && this.position ? (await this.ask("step", { number: 1 })).received : null;
    const step = await this.ask("step", { number: where.number });
    const flow = (step.parts?.length ? step.parts[where.part] : step).sent?.[where.flow];
    return flow?.total ?? flow?.grad;
  }

  async update() {
    const { selected, position } = this;
    if (selected !== null && !this.start.isRecord) await this.loadGradients();
    const arrived = this.paint();
    this.controls?.update();
    let content;
    if (selected !== null) {
      const item = await this.ask("item", { id: selected });
      content = itemPanel(this, selected, item, await this.gradientOf(selected, arrived, item));
    } else if (this.current !== undefined) {
      content = stepPanel(this, await this.ask("step", { number: position }), this.part);
    } else {
      content = overviewPanel(this);
    }
    const hadFocus = this.panel.contains(document.activeElement);
    this.panel.replaceChildren(h("", {}, content));
    if (hadFocus) this.element.focus({ preventScroll: true });
  }
}
