// In a notebook: questions go to the kernel over the widget's own channel, so no other port is needed.

import { VIEWS } from "./views.js";

export default () => {
  let views = 0;
  return {
    render({ model, el }) {
      const [start, waiting] = [model.get("start"), new Map()];
      const ask = (question, parameters) =>
        new Promise((resolve) => {
          const ticket = Math.random();
          waiting.set(ticket, resolve);
          model.send({ question, arguments: parameters, ticket });
        });
      const host = { ask, isLive: true };
      model.on("msg:custom", ({ ticket, answer, moved }) => {
        waiting.get(ticket)?.(answer);
        waiting.delete(ticket);
        if (moved) host.onMoved?.();
      });
      el.append(VIEWS[start.view](start, host));
      views++;
      return () => {
        views--;
        // Moving a cell removes its view and then makes another.
        setTimeout(() => views || model.send({ question: "closed" }), 1500);
      };
    },
  };
};
