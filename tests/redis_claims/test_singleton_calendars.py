"""Replicas that share only Redis agree on their calendars."""

from datetime import date

from support.waiting import wait_for

import wheelcron
from wheelcron._schedule.calendars import definitions, public_holidays

NEW_YEAR = date(2035, 1, 1)


def test_replicas_agree_whatever_their_holidays_package(replica, client, monkeypatch):
    old, new = replica(), replica()
    ancient = public_holidays.look_up("DE")._replace(release=(0, 1), closed=())

    def boot_old():
        with monkeypatch.context() as patch:
            patch.setattr(definitions, "look_up", lambda _: ancient)
            old.set_calendar("de", holidays="DE")

    boot_old()
    old.add("0 0 9 1 1 * 2035", "builtins:str", id="e", calendar="de", roll="forward")
    assert old.entry("e").next.date() == NEW_YEAR
    new.set_calendar("de", holidays="DE")
    wait_for(lambda: old.entry("e").next.date() > NEW_YEAR, "the newer dates")
    client.flushall()
    wait_for(lambda: client.hget("wheelcron:calendars:dates", "de"), "them to be put back")
    boot_old()
    assert old.calendar("de") == new.calendar("de")


def test_a_calendar_is_set_while_redis_is_away(tmp_path, caplog):
    scheduler = wheelcron.Scheduler(1, redis=f"unix://{tmp_path}/none.sock")
    try:
        scheduler.set_calendar("c", closed=[NEW_YEAR])
        assert not scheduler.calendar("c").is_open(NEW_YEAR)
    finally:
        scheduler.stop()
    assert "shared when it is back" in caplog.text
