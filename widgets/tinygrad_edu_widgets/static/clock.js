// The cursor of a run: how many of its calls have been done. Moving into backward may need steps from the kernel.

import { clamp, largest } from "./format.js";
import { PHASES } from "./timeline.js";

export class RunClock {
  constructor(bench) {
    const { scene } = bench;
    this.bench = bench;
    this.wanted = null; // Where the cursor is to go, once the steps up to there have come.
    const isSmall = scene.moments.length <= 40;
    const labelOf = ({ item, label }) =>
      isSmall && scene.item(item) && !scene.data.isCompiled ? (scene.item(item).name ?? scene.item(item).title) : label;
    this.ofMoments = scene.moments.map((moment) => ({
      phase: moment.phase,
      colour: PHASES[moment.phase],
      label: labelOf(moment),
    }));
  }

  get first() {
    return this.bench.scene.moments.length ? 0 : 1;
  }

  // With only an allocator's books, a moment is one allocation.
  get segments() {
    const { scene, state } = this.bench;
    const layout = scene.moments.length ? undefined : scene.data.memory?.[state.layout ?? 0];
    if (!layout?.buffers.length) return this.ofMoments;
    layout.segments ??= (() => {
      const names = new Map(layout.buffers.map(({ born, name }) => [born, name]));
      return Array.from({ length: largest([layout.length, 1]) }, (_, at) => ({
        phase: "",
        colour: "value",
        label: names.get(at) ?? layout.unit,
      }));
    })();
    return layout.segments;
  }

  get count() {
    return this.segments.length;
  }

  get position() {
    return this.bench.state.cursor;
  }

  async seek(position) {
    const { bench } = this;
    const { scene, host } = bench;
    const wanted = clamp(position, this.first, this.count);
    this.wanted = wanted;
    let why = null;
    if (scene.moments.length && wanted > scene.reach) {
      const first = scene.reach - scene.data.firstStep;
      const answer = scene.failure ? {} : await host.request("steps", { first, last: wanted - scene.data.firstStep });
      if (answer.steps) scene.addSteps(first, answer);
      why = answer.error ?? scene.failure;
      if (this.wanted !== wanted) return;
    }
    this.wanted = null;
    const cursor = scene.moments.length ? Math.min(wanted, scene.reach) : wanted;
    bench.change({ cursor, selection: this.activeAt(cursor) }, why);
  }

  activeAt(cursor) {
    const { scene, state } = this.bench;
    if (!scene.isLastGraph) return state.selection;
    if (scene.moments.length) return cursor ? { kind: "moment", id: cursor - 1 } : null;
    const layout = state.layout ?? 0;
    const id = scene.data.memory[layout].buffers.findIndex(({ born }) => born === cursor - 1);
    return id < 0 ? null : { kind: "buffer", layout, id };
  }

  // One step at a time, so that a stepper goes no further than that.
  async runToAnomaly() {
    const { scene } = this.bench;
    let at = scene.data.firstStep;
    for (; at < this.count && !scene.steps[at - 1]?.anomaly; at++) {
      if (!scene.steps[at]) await this.seek(at + 1);
      if (!scene.steps[at]) return;
    }
    await this.seek(at);
    if (!scene.steps[at - 1].anomaly) this.bench.notify("Every gradient is finite.");
  }

  // To the next line that has a breakpoint, the stepper's own next one, or else the end.
  async run() {
    const { bench, position } = this;
    const { scene, host, state } = bench;
    const { stops = {}, firstStep, hasStepper } = scene.data;
    const isMarked = ({ item }) => state.breakpoints.includes(scene.item(item)?.span?.slice(0, 2).join());
    const marked = scene.moments.findIndex((moment, at) => at >= position && isMarked(moment)) + 1;
    let [end, reason] = marked ? [marked, "a breakpoint"] : [this.count, null];
    if (hasStepper && host.model && end > firstStep) {
      const answer = await host.request("run", { limit: end });
      [end, reason] = [answer.cursor ?? end, answer.stoppedBy ?? reason];
    } else {
      for (const [name, numbers] of Object.entries(stops)) {
        const anomalies = name.includes("NaN")
          ? [...scene.steps.keys()].filter((at) => scene.steps[at]?.anomaly).map((at) => at + 1)
          : [];
        const next = (numbers?.map((number) => number + firstStep) ?? anomalies).find((at) => at > position);
        if (next <= end) [end, reason] = [next, name];
      }
    }
    await this.seek(end);
    if (reason && this.position === end) bench.notify(`Stopped at ${reason}.`);
  }
}
