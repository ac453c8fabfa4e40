"""The colours of every picture: blue for values, orange for gradients, purple for faults, grey for the rest.

These stay apart in every common kind of colour blindness, and no meaning rests on colour alone. Every picture
follows the theme of the notebook or the page that it is in.
"""

BACKGROUND = "#ffffff"
INK = "#1c2733"
FAINT = "#5f6b78"
LINE = "#8996a4"
PLAIN_FILL = "#f3f5f7"
VALUE = "#0b5cad"
VALUE_FILL = "#dcebfa"
GRADIENT = "#a84a00"
GRADIENT_FILL = "#ffe9d1"
FAULT = "#8a2bb8"

#: For each of those, its name in the widgets' style sheets and its dark twin.
THEME = {
    "background": (BACKGROUND, "#15191e"),
    "ink": (INK, "#e6ebf0"),
    "faint": (FAINT, "#a3aeba"),
    "line": (LINE, "#6d7987"),
    "plain-fill": (PLAIN_FILL, "#232a32"),
    "value": (VALUE, "#7cbcfa"),
    "value-fill": (VALUE_FILL, "#16324e"),
    "gradient": (GRADIENT, "#ffb066"),
    "gradient-fill": (GRADIENT_FILL, "#4a2c10"),
    "fault": (FAULT, "#dba2f7"),
    "fault-fill": ("#f6ecfd", "#38214a"),
    "update": ("#00706b", "#5fd4cc"),
    "update-fill": ("#d7f2ef", "#123a38"),
    "chosen": ("#ffdf57", "#c9a91c"),
    "chosen-fill": ("#fff6cf", "#3d3612"),
    "stage": ("#f7f9fb", "#1b2027"),
    "rule": ("#dde2e8", "#343d48"),
}

FONT = "Helvetica,Arial,sans-serif"
CODE_FONT = "Menlo,Consolas,DejaVu Sans Mono,monospace"
LETTER_WIDTH = 0.61  # Of the code font, as a share of its size. So a box can be sized without measuring any text.
