from tests.e2e.regression.loop import CONFIG, Project, with_candidates
from tests.support.server import Server

SCORING = '[scoring]\ncustom = { stuck = "refunds:stuck" }\ntimeout_seconds = 0.2\n'


def test_a_scorer_that_hangs_is_a_skip_and_holds_up_neither_its_sweep_nor_a_stop(tmp_path):
    with Server(with_candidates(tmp_path), CONFIG + SCORING) as server:
        project = Project(server)
        project.dataset({"input": "hi", "scorers": ["stuck"]})
        assert project.sweep("fixed")["gate"] == "undecided"
        (skip,) = project.get("/scores", scorer_id="stuck", skipped=True)["items"]
        assert "time limit of 0.2 s" in skip["reason"]
        assert server.stop() == 0
