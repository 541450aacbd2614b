import warnings

from latentia.client import LatentiaWarning
from latentia.client.display import Card
from latentia.client.errors import warn
from latentia.client.progress import ProgressLine

HOSTILE = "<b>[red]\x1b[2J\u202e\n"


def test_text_stays_text_in_a_terminal_and_in_a_notebook():
    card = Card(HOSTILE, [HOSTILE], [{HOSTILE: HOSTILE}], [HOSTILE])
    assert card.text().count(r"<b>[red]\x1b[2J\u202e\n") == 5
    assert card.html().count("&lt;b&gt;") == 5


def test_a_warning_shows_each_time_and_points_at_the_caller():
    with warnings.catch_warnings(record=True, action="default") as shown:
        for _ in range(2):
            warn(["It did not converge."])
    assert [(each.category, each.filename) for each in shown] == [(LatentiaWarning, __file__)] * 2


def test_a_terminal_gets_a_bar_that_is_wiped_at_the_end(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    line = ProgressLine("Job", quiet=False)
    line.show("running", {"stage": "bootstrap", "parts": 4, "parts_done": 1})
    line.close()
    _, drawn, wiped, _ = capsys.readouterr().err.split("\r")
    assert drawn.startswith("█" * 5 + "─" * 15)
    assert "Job: bootstrap" in drawn
    assert wiped == " " * len(drawn)
