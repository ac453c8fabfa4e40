// Stands beside each output. It unpacks the workbench's script, once for a whole notebook, and starts it.
(async () => {
  const page = /** @type {any} */ (window);
  page.tinygradEduScripts ??= new Map();
  const load = async (packed) => {
    const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
    const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
    return import(URL.createObjectURL(new Blob([text], { type: "text/javascript" })));
  };
  for (const root of /** @type {NodeListOf<any>} */ (document.querySelectorAll(".te-root[data-script]"))) {
    if (root.hasStarted) continue;
    root.hasStarted = true;
    const { script } = root.dataset;
    if (!page.tinygradEduScripts.has(script)) page.tinygradEduScripts.set(script, load(script));
    page.tinygradEduScripts.get(script).then((module) => module.showIn(root));
  }
})();
