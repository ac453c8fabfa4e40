"""Which of a learner's own parts are plugged into the engine, and how often each has run, for a picture to say."""

from .text import counted

__all__ = ["caption"]

runs: dict[tuple[str, str], int] = {}  # By the names of the exercise and of the part.


def caption() -> str:
    """A sentence that names each plugged-in part that has run, or nothing if none has."""
    ran = [f"{name} ({counted(count, 'call')})" for (_, name), count in runs.items() if count]
    return f"The engine has been running your {', '.join(ran)}." if ran else ""
