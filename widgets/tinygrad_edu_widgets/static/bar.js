// The bar at the top: a tab for each pane, the search box, full screen, and a menu of all that is needed less often.

import { button, fill, h } from "./dom.js";
import { asPng, asSvg, download } from "./saving.js";
import { Search } from "./search.js";

const KEYS = [
  ["← →", "step"],
  ["↓ ↑", "open, fold"],
  ["Space", "play"],
  ["Home End", "to the start, run"],
  ["/", "find"],
  ["F + -", "fit, zoom"],
  ["Esc", "deselect, then leave"],
  ["Ctrl+wheel", "zoom"],
];

export class Bar {
  constructor(bench) {
    this.bench = bench;
    this.tabs = h(".tabs", { role: "tablist" });
    this.search = bench.scene.data.graphs ? new Search(bench) : null;
    this.menu = h(".menu", { role: "menu", hidden: true });
    const toggle = (menu) => () => this.showMenu(this.shown === menu ? null : menu);
    const fullScreen = () =>
      document.fullscreenElement ? document.exitFullscreen() : bench.element.requestFullscreen();
    const more = Object.assign(button("⋯", "More", toggle("more"), "plain"), { ariaLabel: "More" });
    const buttons = [
      button("Save", "As a page or a picture", toggle("save"), "plain"),
      document.fullscreenEnabled && button("Full screen", "", fullScreen, "plain"),
      more,
    ];
    this.element = h(".bar", {}, this.tabs, this.search?.element, buttons, this.menu);
    this.shown = null;
    bench.element.addEventListener(
      "pointerdown",
      ({ target }) => this.shown && !this.element.contains(target) && this.showMenu(null),
    );
  }

  draw() {
    const { bench } = this;
    const tab = ({ name }) =>
      Object.assign(
        button(name, "", () => bench.setTab(name), "plain"),
        { role: "tab", ariaSelected: name === bench.pane.name },
      );
    fill(this.tabs, bench.panes.map(tab));
  }

  showMenu(name) {
    this.shown = name;
    const entry = ([words, action]) => {
      const choose = () => {
        this.bench.element.focus({ preventScroll: true });
        this.showMenu(null);
        action();
      };
      return Object.assign(button(words, "", choose, "plain.option"), { role: "menuitem" });
    };
    const keys =
      name === "more" &&
      h(
        "dl.facts.padded",
        {},
        KEYS.map(([key, what]) => [h("dt", {}, key), h("dd", {}, what)]),
      );
    fill(this.menu, name && this[name]().filter(Boolean).map(entry), keys);
    this.menu.hidden = !name;
  }

  save() {
    const { bench } = this;
    const svg = bench.pane.svg ?? bench.pane.element.querySelector("svg");
    const name = bench.pane.name.toLowerCase();
    return [
      [
        "HTML: all panes, with no kernel needed",
        async () => download("workbench.html", new Blob([await bench.asPage()], { type: "text/html" })),
      ],
      svg && ["SVG: this pane", () => download(`${name}.svg`, asSvg(svg).blob)],
      svg && ["PNG: this pane", async () => download(`${name}.png`, await asPng(svg))],
    ];
  }

  more() {
    const { bench } = this;
    const { scene, state, clock } = bench;
    const hasGradients = scene.data.firstStep != null || scene.steps.length > 0;
    return [
      clock.count && [bench.timer ? "Pause" : "Play", () => bench.togglePlay()],
      clock.count && [clock.run ? "Run to a breakpoint" : "Go to the end", () => bench.run()],
      scene.data.firstStep != null && ["Run to the first NaN or infinity", () => bench.runClock.runToAnomaly()],
      hasGradients && [
        `${state.coloured ? "✓ " : ""}Colour edges by gradient size`,
        () => bench.change({ coloured: !state.coloured }),
      ],
      hasGradients && [
        `${state.quiz ? "✓ " : ""}Quiz: hide each gradient at first`,
        () => bench.change({ quiz: !state.quiz, answers: {} }),
      ],
      scene.data.graphs && ["Fold as at first", () => bench.showGraph(scene.graph, null)],
    ];
  }
}
