"""The colours of every picture: blue for values, orange for gradients, grey for the rest.

Blue and orange stay apart in every common kind of colour blindness. Pictures bring their own light background, so
they read the same in a dark theme.
"""

BACKGROUND = "#ffffff"
INK = "#1c2733"
FAINT = "#5f6b78"
LINE = "#97a3b0"
PLAIN_FILL = "#f3f5f7"
VALUE = "#0b5cad"
VALUE_FILL = "#dcebfa"
GRADIENT = "#a84a00"
GRADIENT_FILL = "#ffe9d1"

FONT = "Helvetica,Arial,sans-serif"
