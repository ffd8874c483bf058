"""`update` inside the application's own transaction."""

from concurrent.futures import ThreadPoolExecutor

from support.waiting import wait_for

JOB = "time:time"


def test_an_update_commits_and_rolls_back_with_the_application(site):
    outside, connection = site.client(), site.connect()
    inside = site.client(connection)
    outside.add("@daily", JOB, id="e")
    with connection.transaction(force_rollback=True):
        assert inside.update("e", retries=1).version == 2
        assert inside.update("e", jitter=1, if_version=2).retries == 1
    assert (outside.entry("e").retries, outside.entry("e").version) == (0, 1)

    with ThreadPoolExecutor(1) as pool:
        with connection.transaction():
            inside.update("e", retries=2)
            other = pool.submit(outside.update, "e", jitter=5)
            waiting = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            wait_for(lambda: connection.execute(waiting).fetchall())
        assert (other.result().retries, other.result().jitter, other.result().version) == (2, 5, 3)
