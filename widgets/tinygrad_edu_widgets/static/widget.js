// In a notebook: questions go to the kernel over the widget's own channel, so no other port is needed.

import { Explorer } from "./explorer.js";
import { stridesView } from "./strides.js";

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
      const explorer = !start.strides && new Explorer({ ask, isLive: true }, start);
      let catchingUp = false;
      const catchUp = () => {
        if (!catchingUp) explorer.inTurn(() => ((catchingUp = false), explorer.tell("state")));
        catchingUp = true;
      };
      model.on("msg:custom", ({ ticket, answer, moved }) => {
        waiting.get(ticket)?.(answer);
        waiting.delete(ticket);
        if (moved) catchUp();
      });
      if (start.plan) catchUp(); // A cell may have moved the stepper before this was drawn.
      el.append(explorer ? explorer.element : stridesView(start.strides));
      views++;
      return () => {
        views--;
        // Moving a cell removes its view and then makes another.
        setTimeout(() => views || model.send({ question: "closed" }), 1500);
      };
    },
  };
};
