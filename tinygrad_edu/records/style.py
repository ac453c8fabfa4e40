"""The colours of every picture: blue for values, orange for gradients, purple for faults, grey for the rest.

These stay apart in every common kind of colour blindness, and no meaning rests on colour alone. A static picture
brings its own light background. Widgets follow the notebook's theme.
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
}

FONT = "Helvetica,Arial,sans-serif"
CODE_FONT = "Menlo,Consolas,DejaVu Sans Mono,monospace"
LETTER_WIDTH = 0.61  # Of the code font, as a share of its size. So a box can be sized without measuring any text.
