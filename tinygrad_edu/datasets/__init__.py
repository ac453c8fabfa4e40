"""Real data, as tensors, with a part held out for testing. Which part is fixed: no seed changes it."""

from .groceries import sales
from .images import digits, fashion_mnist, mnist
from .split import Examples, Split
from .tables import csv
from .texts import Text, text

__all__ = ["Examples", "Split", "Text", "csv", "digits", "fashion_mnist", "mnist", "sales", "text"]
