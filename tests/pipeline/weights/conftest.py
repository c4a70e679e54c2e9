import time

import pytest


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each wait between two tries, which takes no time here."""
    waited, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: waited.append(seconds) if seconds >= 1 else sleep(seconds))
    return waited
