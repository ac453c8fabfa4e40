// Address against time. A cursor scrubs through the step, and a list says what is alive there.

import { button, h, picture, shape } from "./dom.js";

function bytesText(count) {
  const [unit, size] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, size]) => count >= size) ?? ["bytes", 1];
  return `${+(count / size).toPrecision(3)} ${unit}`;
}

const MOST_ALIVE_LISTED = 40;

// `showNode` is given if the graph of the same step is at hand.
export function memoryView({ svg, panels }, host, showNode) {
  const drawing = picture(svg);
  const groups = [...drawing.querySelectorAll(".layout")];
  const blocks = groups.map((group) => [...group.querySelectorAll("[data-buffer]")]);
  const cursors = groups.map((group) => group.appendChild(shape("path", { class: "cursor" })));
  const [counter, list, status] = [h("span.counter"), h("table.alive"), h(".status", { role: "status" })];
  const slider = h("input", { type: "range", min: 0, ariaLabel: "Moment", oninput: () => show(+slider.value) });
  let [active, chosen, playing] = [0, null, null];

  const describe = ({ name, role, nbytes, offset, born, dies, source }) =>
    `${name}: ${role}, ${bytesText(nbytes)} at offset ${offset.toLocaleString("en")}, alive from ${born + 1} to ${dies}. ${source}`;

  function choose(buffer) {
    chosen = buffer;
    show(+slider.value);
    if (buffer?.node != null) showNode?.(buffer.node);
  }

  // Layouts count time in their own units, so the others follow at the same share of the step.
  function show(moment) {
    const { alive, unit, title, buffers } = panels[active];
    slider.max = alive.length - 1;
    slider.value = moment;
    panels.forEach((panel, at) => {
      const [x, y, width, height] = panel.frame;
      const now = Math.floor(((moment + 0.5) / alive.length) * panel.alive.length);
      cursors[at].setAttribute("d", `M${x + ((now + 0.5) / panel.alive.length) * width},${y}v${height}`);
      panel.buffers.forEach((buffer, number) => {
        blocks[at][number].classList.toggle("dead", !(buffer.born <= now && now < buffer.dies));
        blocks[at][number].classList.toggle("chosen", buffer === chosen);
      });
    });
    const living = buffers.filter(({ born, dies }) => born <= moment && moment < dies);
    counter.textContent = `${panels.length > 1 ? `${title}, ` : ""}${unit} ${moment + 1} of ${alive.length}: ${bytesText(alive[moment])} alive`;
    const row = (buffer) =>
      h(buffer === chosen ? "tr.chosen" : "tr", { onclick: () => choose(buffer) }, [bytesText(buffer.nbytes), buffer.role, buffer.name, buffer.source].map((text) => h("td", { title: text }, text)));
    list.replaceChildren(...living.slice(0, MOST_ALIVE_LISTED).map(row));
    status.textContent = chosen ? describe(chosen) : "The list has what is alive at the cursor, largest first. Click a block for its line.";
  }

  const bufferAt = (target) => {
    const at = groups.indexOf(target.closest(".layout"));
    return [at, panels[at]?.buffers[target.dataset.buffer] ?? null];
  };
  drawing.addEventListener("pointerover", ({ target }) => {
    const [, buffer] = bufferAt(target);
    if (buffer) status.textContent = describe(buffer);
  });
  drawing.addEventListener("click", ({ target, clientX }) => {
    const [at, buffer] = bufferAt(target);
    if (at < 0) return;
    const [{ left, width: shown }, { frame, alive }] = [drawing.getBoundingClientRect(), panels[at]];
    const share = (((clientX - left) / shown) * drawing.viewBox.baseVal.width - frame[0]) / frame[2];
    active = at;
    show(Math.max(0, Math.min(Math.floor(share * alive.length), alive.length - 1)));
    choose(buffer);
  });

  const stop = () => ((playing = clearInterval(playing)), (play.textContent = "Play"));
  const play = button("Play", "Run through the step", () => {
    if (playing) return stop();
    const [last, stride] = [+slider.max, Math.ceil(+slider.max / 150)];
    if (+slider.value === last) show(0);
    play.textContent = "Pause";
    playing = setInterval(() => (+slider.value < last && list.isConnected ? show(Math.min(+slider.value + stride, last)) : stop()), 80);
  });
  const peak = button("Peak", "Go to where the most is alive", () => show(panels[active].peak));
  const element = h(".te.memory", {}, h(".bar", {}, play, peak, slider, counter), h(".scroller", {}, drawing), h(".listing", {}, list), status);
  element.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab would take the slider's arrow keys.
  show(panels[0].peak);
  return element;
}
