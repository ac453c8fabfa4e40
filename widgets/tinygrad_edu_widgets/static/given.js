// page.py puts the real values in place of this file.

export const STYLE_SHEET = "";
export const PAGE = "";
export const BOOT = "";
/** How an edge shows the size of its gradient: a label, a colour, a width and dashes. @type {any[][]} */
export const LEVELS = [];
