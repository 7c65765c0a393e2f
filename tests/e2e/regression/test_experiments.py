import itertools
import json
from xml.etree import ElementTree

import pytest

from tests.e2e.regression.loop import rows
from tests.support.events import operation


def experiment(project, name, scores, scorer_id="reward"):
    """`scores` are values, numbered as cases, or whole scores."""
    experiment_id = project.post("/experiments", {"name": name})["id"]
    scores = [s if isinstance(s, dict) else {"case_id": n, "value": s} for n, s in enumerate(scores)]
    project.post("/scores", [{"scorer_id": scorer_id, "experiment_id": experiment_id} | s for s in scores])
    return experiment_id


def compare(project, baseline, candidate):
    return project.get("/experiments/compare", baseline=baseline, candidate=candidate)


def test_a_fall_within_noise_fails_the_gate_by_one_rule_and_not_the_other(project, tmp_path):
    before, after = experiment(project, "a", [1] * 20), experiment(project, "b", [0] + [1] * 19)
    comparison = compare(project, before, after)
    (row,) = comparison["scorers"]
    assert (comparison["regressed"], row["verdict"], row["worse_cases"]) == (True, "no_clear_change", ["0"])
    junit, markdown = tmp_path / "out" / "gate.xml", tmp_path / "gate.md"
    done = project.cli(
        "gate", "--baseline", "a", "--candidate", "b", "--junit", junit, "--markdown", markdown
    )
    assert (done.returncode, "--rule significant" in done.stdout) == (1, True)
    assert ElementTree.parse(junit).getroot().get("failures") == "1"
    assert "0.950 (n=20)" in markdown.read_text()
    assert (
        project.cli("gate", "--baseline", before, "--candidate", after, "--rule", "significant").returncode
        == 0
    )


def test_the_gate_is_undecided_on_too_little_and_names_an_unknown_experiment(project):
    experiment(project, "a", [1] * 19)
    experiment(project, "b", [0] * 19)
    done = project.cli("gate", "--baseline", "a", "--candidate", "b", "--json")
    assert (done.returncode, json.loads(done.stdout)["comparison"]["regressed"]) == (3, False)
    done = project.cli("gate", "--baseline", "a", "--candidate", "ghost")
    assert (done.returncode, "'ghost'" in done.stderr) == (2, True)


def test_cases_that_the_candidate_left_out_lower_its_coverage(project):
    experiment(project, "a", [1] * 40)
    experiment(project, "b", [1] * 30)
    assert project.get("/gate", baseline="a", candidate="b")["exit_code"] == 3
    assert project.get("/gate", baseline="a", candidate="b", min_coverage=0.75)["exit_code"] == 0


def test_a_name_stands_for_the_newest_experiment(project):
    experiment(project, "main", [0] * 20)
    experiment(project, "main", [1] * 20)
    assert compare(project, "main", "main")["scorers"][0]["baseline_mean"] == 1


def test_scores_that_name_no_case_each_count_and_get_an_unpaired_test(project):
    experiment(project, "a", [{"value": 1}] * 25)
    experiment(project, "b", [{"value": 0}] * 15)
    project.post("/scores", [{"scorer_id": "reward", "experiment_id": "b", "value": True}] * 10)
    (row,) = compare(project, "a", "b")["scorers"]
    assert (row["baseline_n"], row["candidate_n"], row["pairs"], row["verdict"]) == (25, 25, 0, "worse")


def test_a_posted_score_is_kept_once_and_can_be_corrected(project):
    experiment(project, "a", [1])
    score = {"scorer_id": "reward", "experiment_id": "a", "case_id": "0", "value": 1}
    for value in (1, 0.5):
        project.post("/scores", [score | {"value": value}])
        assert [one["value"] for one in project.get("/scores")["items"]] == [value]
    assert "`repeat`" in project.refused("/scores", [score, score | {"value": 0}])
    assert "got `str`" in project.refused("/scores", [score | {"value": "high"}])
    assert "'ghost'" in project.refused("/scores", [score | {"experiment_id": "ghost"}], 404)


def test_a_posted_score_can_fail_a_pinned_case(project):
    project.dataset({"id": "0", "input": "Hi", "expected": "Hello"})
    experiment(project, "a", [0], "exact_match")
    assert project.get("/gate", baseline="a", candidate="a")["exit_code"] == 1


def test_scored_runs_pair_by_equal_input_and_a_conversation_is_one_cluster(project):
    for name, answer in (("old", "{}"), ("new", "oops")):
        turns = [
            operation(f"{name}{n}", asked=f"Q{n}", answer=answer, conversationId=name) for n in range(20)
        ]
        project.send(*turns)
        project.post("/experiments", {"name": name})
        request = {"trace_ids": [f"{name}{n}" for n in range(20)], "scorers": ["json_valid", "contains"]}
        project.post("/score", request | {"experiment_id": name})
    comparison = compare(project, "old", "new")
    (row,) = comparison["scorers"]
    assert (row["pairs"], row["regressed"], row["verdict"]) == (20, True, "no_clear_change")
    assert comparison["coverage"] == 1


def test_the_rewards_of_tau1_give_the_published_pass_k_and_no_trial_differs(project, corpus):
    records = json.loads((corpus / "runs" / "tau1_airline_gpt-4o_4trials.json").read_text())
    scores = [{"case_id": r["task_id"], "repeat": r["trial"], "value": r["reward"]} for r in records]
    experiment(project, "all", scores)
    pass_k = rows(compare(project, "all", "all"))["reward"]["candidate_pass_k"]
    assert pass_k == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    trials = [experiment(project, str(n), [s for s in scores if s["repeat"] == n]) for n in range(4)]
    verdicts = {compare(project, a, b)["verdict"] for a, b in itertools.permutations(trials, 2)}
    assert verdicts == {"no_clear_change"}


def test_posted_scores_that_leave_out_a_pinned_case_do_not_pass(project):
    project.dataset({"id": "39", "input": "Hi", "expected": "Hello"})
    experiment(project, "a", [1] * 40, "exact_match")
    experiment(project, "b", [1] * 39, "exact_match")
    decision = project.get("/gate", baseline="a", candidate="b")
    assert (decision["exit_code"], "pinned case 39" in decision["reasons"][0]) == (3, True)


def test_runs_that_the_judge_skipped_on_one_side_alone_lower_coverage(project, judge):
    for name, answers in (("old", ["Yes", "Yes"]), ("new", ["Yes", ""])):
        project.send(*(operation(f"{name}{n}", asked=f"Q{n}", answer=a) for n, a in enumerate(answers)))
        project.post("/experiments", {"name": name})
        for n in range(2):
            project.post(
                "/score", {"trace_ids": [f"{name}{n}"], "scorers": ["polite"], "experiment_id": name}
            )
    (row,) = compare(project, "old", "new")["scorers"]
    assert (row["coverage"], row["baseline_n"], row["candidate_n"]) == (0.5, 1, 1)


def test_scores_are_listed_by_the_name_of_their_experiment(project):
    older = experiment(project, "a", [0, 0])
    experiment(project, "a", [1])
    assert [score["value"] for score in project.get("/scores", experiment_id="a")["items"]] == [1]
    assert project.get("/scores", experiment_id=older)["total"] == 2
    assert project.request("GET", "/scores", experiment_id="ghost").status_code == 404
