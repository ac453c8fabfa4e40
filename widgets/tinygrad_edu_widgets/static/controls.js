// The debugger's buttons, timeline and breakpoints. They only ask the stepper to move.

import { button, h } from "./dom.js";

export class Controls {
  constructor(explorer) {
    this.explorer = explorer;
    const { plan, places } = explorer.start;
    const actions = [
      ["⇤", "Home", "Go to the start", () => explorer.seek(0)],
      ["Back", "ArrowLeft", "One step back (←)", () => this.back()],
      ["Step", "ArrowRight", "One call (→)", () => this.step()],
      ["Into", "ArrowDown", "Open this step, and go through its parts (↓)", () => this.into()],
      ["Over", "ArrowUp", "To the end of the next step's module (↑)", () => this.over()],
      ["Run", "End", "To the next breakpoint, or the end (End)", () => explorer.tell("run")],
    ];
    this.keys = Object.fromEntries(actions.map(([, key, , action]) => [key, () => explorer.inTurn(action)]));
    this.keys[" "] = () => this.togglePlay();
    this.buttons = Object.fromEntries(actions.map(([label, key, title]) => [label, button(label, title, this.keys[key])]));
    this.play = button("Play", "Step on and on (Space)", this.keys[" "]);
    this.slider = h("input", { type: "range", min: 0, max: plan.length, value: 0, ariaLabel: "Timeline" });
    this.slider.oninput = () => this.scrub();
    this.counter = h("span.counter");

    const options = (kind) => h("optgroup", { label: kind }, Object.keys(places[kind]).map((name) => h("option", { value: `${kind} ${name}` }, name)));
    this.adder = h("select", { ariaLabel: "Add a breakpoint" }, h("option", { value: "" }, "Break at…"), h("option", { value: "nan " }, "the first NaN or infinity"), options("op"), options("module"));
    this.adder.onchange = () => {
      const [, kind, name] = this.adder.value.match(/(\w+) (.*)/s);
      this.adder.value = "";
      explorer.inTurn(() => explorer.tell("breakpoint", { kind, name }));
    };
    this.chips = h("span.chips");
    this.element = h(".bar", {}, Object.values(this.buttons), this.play, this.slider, this.counter, this.adder, this.chips);
  }

  // The parts of the current step, if its box is open.
  get parts() {
    const { explorer } = this;
    const isOpen = explorer.opened.has(explorer.start.plan[explorer.position - 1]);
    return isOpen ? explorer.steps[explorer.position - 1].parts.length : 0;
  }

  async step() {
    const { explorer } = this;
    if (explorer.part !== null && explorer.part + 1 < this.parts) return explorer.showPart(explorer.part + 1);
    if (explorer.position < explorer.start.plan.length) await explorer.seek(explorer.position + 1, () => (this.parts ? 0 : null));
  }

  async back() {
    const { explorer } = this;
    if (explorer.part) return explorer.showPart(explorer.part - 1);
    await explorer.seek(explorer.position - 1, () => (this.parts ? this.parts - 1 : null));
  }

  async into() {
    const { explorer } = this;
    if (!explorer.position) await explorer.seek(1);
    const call = explorer.start.plan[explorer.position - 1];
    const box = explorer.boxOf(call);
    if (box !== call) await explorer.open(explorer.ancestors(call), call);
    else if (explorer.steps[explorer.position - 1].parts.length > 1) await explorer.open([call], call);
    else explorer.say("This is a single op, with nothing inside it.");
    await explorer.showPart(this.parts ? 0 : null);
  }

  async over() {
    const { explorer } = this;
    const { plan } = explorer.start;
    if (explorer.part !== null && explorer.part + 1 < this.parts) return explorer.showPart(null);
    if (explorer.position === plan.length) return;
    const around = explorer.ancestors(plan[explorer.position]);
    const module = around.findLast((id) => ["module", "turn"].includes(explorer.kind(id))) ?? around.at(-1);
    let end = explorer.position + 1;
    while (end < plan.length && explorer.ancestors(plan[end]).includes(module)) end++;
    await explorer.seek(end);
  }

  // Dragging sends many events, and only the latest matters.
  scrub() {
    if (this.wanted === undefined) {
      this.explorer.inTurn(() => {
        const position = this.wanted;
        this.wanted = undefined;
        return this.explorer.seek(position);
      });
    }
    this.wanted = +this.slider.value;
  }

  async togglePlay() {
    const { explorer } = this;
    const run = (this.playing = this.playing ? null : {});
    if (run && explorer.position === explorer.start.plan.length) await explorer.inTurn(() => explorer.seek(0));
    while (run && this.playing === run) {
      const before = `${explorer.position} ${explorer.part}`;
      await explorer.inTurn(() => this.step());
      if (before === `${explorer.position} ${explorer.part}` || !this.element.isConnected) this.playing = null;
      else await new Promise((resume) => setTimeout(resume, explorer.start.plan.length > 30 ? 200 : 900));
    }
    this.update();
  }

  update() {
    const { explorer, buttons } = this;
    const count = explorer.start.plan.length;
    if (this.wanted === undefined) this.slider.value = explorer.position;
    this.counter.textContent = `${explorer.position} / ${count}`;
    this.counter.style.width = `${2 * `${count}`.length + 3}ch`;
    this.play.textContent = this.playing ? "Pause" : "Play";
    const atEnd = explorer.position === count && (explorer.part === null || explorer.part + 1 === this.parts);
    // A disabled button would drop the focus, and the keys with it.
    for (const name of ["⇤", "Back"]) buttons[name].ariaDisabled = !explorer.position;
    for (const name of ["Step", "Over", "Run"]) buttons[name].ariaDisabled = atEnd;
    const remove = (name) => explorer.inTurn(() => explorer.tell("breakpoint", { kind: "remove", name }));
    this.chips.replaceChildren(...explorer.breakpoints.map((name) => button(`● ${name} ×`, "Remove this breakpoint", () => remove(name))));
  }
}
