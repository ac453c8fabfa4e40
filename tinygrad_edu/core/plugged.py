"""Which of a learner's own parts are plugged into the engine, and how often each has run, for a picture to say."""

from ..records.text import counted

runs: dict[str, int] = {}


def caption() -> str:
    ran = [f"{name} ({counted(count, 'call')})" for name, count in runs.items() if count]
    return f"The engine has been running your {', '.join(ran)}." if ran else ""
