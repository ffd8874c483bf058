"""`run-now` and `wait`, and the last runs that `list` shows."""

import json

import wheelcron

STORE = "sqlite:///schedules.db"


def test_run_now_prints_a_key_or_waits_for_the_result(project):
    project.variables["WHEELCRON_STORE"] = STORE
    with wheelcron.Client(STORE) as client:
        client.add("@yearly", "json:loads", args=['{"rows": 3}'], id="good", keep_result=True)
        client.add("@yearly", "json:loads", args=["{"], id="bad")
    key = project.call("run-now", "good").stdout.strip()
    said = project.call("wait", key, "--timeout", "0", status=124).stderr
    assert "No replica is running" in said
    with wheelcron.Scheduler(1, store=STORE):
        assert json.loads(project.call("wait", key).stdout) == {"rows": 3}
        run = json.loads(project.call("run-now", "bad", "--wait", "--json", status=1).stdout)
    assert "JSONDecodeError" in run["error"]
    listed = {entry["id"]: entry for entry in json.loads(project.call("list", "--json").stdout)}
    assert (listed["bad"]["last_run"], listed["bad"]["failures"]) == (run, 1)
    assert "error at " in project.call("list").stdout
    assert "no entry has the id 'lost'" in project.refusal("run-now", "lost")
    assert "go with --wait" in project.refusal("run-now", "good", "--timeout", "5")
