// In a saved page: questions are looked up among answers that the engine gave beforehand.

import { VIEWS } from "./views.js";

const LEFT_OUT = { error: "That was left out of this page, to keep it small. The live widget has it." };

class SavedAnswers {
  constructor(answers) {
    this.answers = answers;
    this.note = answers.note;
    this.position = answers.start.state?.position;
    this.breakpoints = answers.start.state?.breakpoints;
  }

  async ask(question, parameters) {
    const { answers } = this;
    const tables = {
      item: () => answers.item[parameters.id],
      check: () => answers.check[parameters.id],
      why: () => answers.why[parameters.name],
      step: () => answers.step?.[parameters.number - 1],
      gradients: () => answers.gradients,
      check_all: () => answers.check_all,
    };
    return (tables[question] ? tables[question]() : this[question]?.(parameters)) ?? LEFT_OUT;
  }

  // A page has a layout for each single group opened. So opening one may fold another.
  view({ opened, focus }) {
    const fits = (view) => view.opened.every((id) => opened.includes(id) || this.answers.start.opened.includes(id));
    const path = [];
    for (let id = focus ?? -1; id >= 0; id = this.answers.start.parent[id]) path.push(id);
    const agrees = (view) => path.every((id) => view.opened.includes(id) === opened.includes(id));
    const distance = (view) => view.opened.length + opened.length - 2 * view.opened.filter((id) => opened.includes(id)).length;
    return this.answers.views.filter((view) => fits(view) && agrees(view)).sort((a, b) => distance(a) - distance(b))[0];
  }

  state({ known }, stoppedBy = null) {
    const { position, breakpoints, answers } = this;
    return { position, breakpoints, stoppedBy, from: known, steps: answers.steps.slice(known), culprit: answers.culprit };
  }

  seek(parameters) {
    this.position = Math.max(0, Math.min(parameters.position, this.answers.steps.length));
    if (parameters.position <= this.position) return this.state(parameters);
    return this.note ? { error: this.note } : LEFT_OUT;
  }

  run(parameters) {
    const { stops, start, steps } = this.answers;
    const next = (name) => {
      const [, kind, place] = name.match(/(\w+) (.*)/s);
      return (stops[name] ?? start.places[kind][place]).find((number) => number > this.position) ?? Infinity;
    };
    const first = this.breakpoints.toSorted((a, b) => next(a) - next(b))[0];
    const stop = first ? next(first) : Infinity;
    this.position = Math.min(stop, steps.length);
    return this.state(parameters, stop === this.position ? first : null);
  }

  breakpoint(parameters) {
    const { kind, name } = parameters;
    const written = kind === "nan" ? "the first NaN or infinity" : kind === "remove" ? name : `${kind} ${name}`;
    this.breakpoints = this.breakpoints.filter((each) => each !== written).concat(kind === "remove" ? [] : written);
    return this.state(parameters);
  }
}

export async function showPage(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const answers = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const { start } = answers;
  document.body.append(VIEWS[start.view](start, new SavedAnswers(answers)));
}
