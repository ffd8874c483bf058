"""Reading, refusing and describing recurrence rules."""

import pickle
import random
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from dateutil import rrule, tz

from wheelcron import ScheduleError, parse
from wheelcron._schedule import pack, source_of, unpack

LONG_AGO = datetime(1900, 1, 1, tzinfo=UTC)
NAIVE = datetime.fromisoformat("2027-03-02T09:00")
START = "DTSTART;TZID=Europe/Berlin:20270302T090000"
RULE = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"


def first(text, count=9):
    return [f"{time:%m-%d %H:%M}" for time in parse(text).upcoming(LONG_AGO, count)]


@pytest.mark.parametrize(
    "text",
    [
        f"{START}\r\nRRULE:{RULE}\r\n",
        f"RRULE:{RULE};\n{START}".lower(),
        f"{START}\r\nRRULE:FREQ=WEE\r\n KLY;INTER\r\n\tVAL=2;BYDAY=TU",
        f"\n    {START}\n    RRULE:{RULE}\n    ",
        f"{START} RRULE:{RULE}",
        rf"{START}\nRRULE:{RULE}",
        f"{START}\n{RULE};WKST=MO",
        f'DTSTART;VALUE=DATE-TIME;TZID="Europe/Berlin":20270302T090000\nRRULE:{RULE}',
        f"DTSTART:20270302T090000\nRRULE:{RULE}",
        f"{RULE};DTSTART=20270302T090000;TZID=Europe/Berlin",
        f"BEGIN:VEVENT\n{START}\nDTEND:20270302T100000\nRRULE:{RULE}\nEND:VEVENT",
    ],
)
def test_spellings(text):
    schedule = parse(text, "Europe/Berlin")
    assert schedule == parse(f"{START}\nRRULE:{RULE}", "Asia/Tokyo")
    assert {schedule} == {pickle.loads(pickle.dumps(schedule))}


@pytest.mark.parametrize(
    ("lines", "times"),
    [
        ("EXDATE:20270303T080000Z", ["03-02 09:00", "03-04 09:00"]),
        ("EXDATE:20270302T090000,20270303T090000", ["03-04 09:00"]),
        ("EXDATE;TZID=Asia/Tokyo:20270304T170000", ["03-02 09:00", "03-03 09:00"]),
        ("EXDATE;VALUE=DATE:20270303\nRDATE:20270303T230000", ["03-02 09:00", "03-04 09:00"]),
        (
            "RDATE;VALUE=DATE:20270303,20270401\nRDATE;VALUE=PERIOD:20270101T120000Z/PT1H",
            ["01-01 13:00", "03-02 09:00", "03-03 09:00", "03-04 09:00", "04-01 09:00"],
        ),
        (
            "RRULE:FREQ=HOURLY;INTERVAL=12;COUNT=3\nEXDATE:20270304",
            ["03-02 09:00", "03-02 21:00", "03-03 09:00"],
        ),
    ],
)
def test_dates_are_added_and_excepted(lines, times):
    assert first(f"{START}\nRRULE:FREQ=DAILY;COUNT=3\n{lines}") == times


def test_a_start_with_no_rule_is_an_occurrence():
    assert first(f"{START}\nRDATE:20270401T100000") == ["03-02 09:00", "04-01 10:00"]


def test_thousands_of_dates_fit():
    days = (NAIVE + timedelta(n) for n in range(6000))
    text = f"{START}\nRRULE:FREQ=DAILY\nEXDATE:" + ",".join(f"{day:%Y%m%dT%H%M%S}" for day in days)
    assert str(parse(text).next(LONG_AGO).date()) == "2043-08-05"


def test_an_exception_belongs_to_its_own_text():
    text = f"{START}\nRRULE:FREQ=DAILY;COUNT=2\nEXDATE:20270302"
    packed = pack(
        [text, "0 0 8 2 3 * 2027", parse("FREQ=DAILY;UNTIL=19000101", "+03:00")], "UTC", None
    )
    assert unpack(packed).count(0, 2**62, 0)[0] == 2
    assert pack(*source_of(packed), None) == packed


@pytest.mark.parametrize(
    "zone",
    [ZoneInfo("Europe/Berlin"), tz.gettz("Europe/Berlin"), tz.UTC, timezone(timedelta(hours=-3.5))],
    ids=["zoneinfo", "dateutil", "utc", "offset"],
)
def test_dateutil_objects(zone):
    start = datetime(2027, 3, 2, 9, tzinfo=zone)
    rule = rrule.rrule(
        rrule.MONTHLY, start, byweekday=rrule.TU(1), until=start.replace(month=6, day=1)
    )
    both = rrule.rruleset()
    both.rrule(rule)
    both.rrule(rrule.rrule(rrule.WEEKLY, start, 2, count=4, wkst=rrule.SU, byweekday=(1, 6)))
    both.rdate(start - timedelta(3))
    both.exdate(start + timedelta(14))
    for each in (rule, both):
        assert parse(each, "Asia/Tokyo").upcoming(LONG_AGO, 20) == list(islice(each, 20))


def test_a_naive_dateutil_rule_is_in_tz():
    rule = rrule.rrule(rrule.WEEKLY, NAIVE, 2, byweekday=rrule.TU)
    assert parse(rule, "Europe/Berlin") == parse(f"{START}\nRRULE:{RULE}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("FREQ=FORTNIGHTLY", "in FREQ, 'FORTNIGHTLY' is unknown"),
        ("RRULE:BYDAY=MO", "no FREQ"),
        ("FREQ=DAILY;FREQ=DAILY", "twice"),
        ("FREQ=DAILY;BYHOUR=", "no value"),
        ("FREQ=DAILY;BYHOUR=24", "in BYHOUR, '24' is out of range; it must be 0 to 23"),
        ("FREQ=DAILY;INTERVAL=0", "in INTERVAL"),
        ("FREQ=DAILY;COUNT=" + "9" * 5000, "in COUNT"),
        ("FREQ=MONTHLY;BYMONTHDAY=0", "1 to 31, or -1 to -31"),
        ("FREQ=MONTHLY;BYDAY=6MO", "1 to 5"),
        ("FREQ=MONTHLY;BYDAY=MON", "in BYDAY, 'MON' is unknown"),
        ("FREQ=WEEKLY;BYDAY=2TU", "write INTERVAL=2"),
        ("FREQ=YEARLY;BYEASTER=0", "unknown part 'BYEASTER'"),
        ("FREQ=YEARLY;RSCALE=HEBREW", "must be GREGORIAN"),
        ("FREQ=DAILY;UNTIL=2027-01-01", "not a time such as"),
        ("FREQ=DAILY\0", r"U\+0000"),
        ("DTSTART:20270230T090000", "does not exist"),
        ("DTSTART;TZID=Mars/Olympus:20270101T090000", "unknown time zone"),
        (f"{START}\nDTSTART:20270101T090000", "two DTSTARTs"),
        (f"{START}\nEXRULE:FREQ=DAILY", "EXRULE"),
        (f"{START}\nSUMMARY:Lunch", "unknown line 'SUMMARY'"),
        ("EXDATE:20270101", "no RRULE"),
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "no time matches"),
        (f"{START}\nRRULE:FREQ=DAILY;BYSETPOS=2", "never fires"),
        (f"{START}\nRRULE:FREQ=MONTHLY;INTERVAL=12;BYMONTH=4", "no time matches"),
        (f"{START}\nRRULE:FREQ=SECONDLY;INTERVAL=2;BYSECOND=1", "never fires"),
        (f"{START}\nRRULE:FREQ=SECONDLY;INTERVAL=86401;BYHOUR=8", "too long to search"),
        (f"{START}\nRRULE:FREQ=SECONDLY;INTERVAL=86401;BYHOUR=9,10,11", "too long to search"),
        ("FREQ=HOURLY;INTERVAL=2;BYHOUR=9", "give it a DTSTART"),
        ("FREQ=SECONDLY;INTERVAL=2;BYSECOND=1;BYMONTH=3", "give it a DTSTART"),
        ("FREQ=DAILY;INTERVAL=14;BYDAY=MO", "give it a DTSTART"),
        (f"{START}\nRRULE:FREQ=DAILY;UNTIL=20270301", "UNTIL comes before"),
        (f"{START}\nRRULE:FREQ=DAILY;COUNT=1\nEXDATE:20270302", "EXDATE takes away"),
        (f"{START}\nRRULE:FREQ=DAILY;COUNT=1000000", "write UNTIL"),
        ("FREQ=DAILY;COUNT=5000", "no DTSTART"),
        ("FREQ=DAILY\nEXDATE:" + ",".join(f"{y}0101" for y in range(2030, 2041)), "need a DTSTART"),
        ("RDATE:" + "20270101," * 12_000, "the limit is 100,000"),
        ([f"FREQ=DAILY;INTERVAL={n + 1}" for n in range(21)], "20 RRULEs, not 21"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_refusals(text, words):
    with pytest.raises(ScheduleError, match=words):
        pack(text, "UTC", None)


def test_mangled_text_or_bytes_are_refused_or_work():
    text = f"{START}\nRRULE:FREQ=YEARLY;BYDAY=1TU,WE;BYSETPOS=2;COUNT=9"
    text += "\nEXDATE:20280105\nRDATE:20300101"
    rng, packed, refused = random.Random(0), pack(text, "UTC", None), 0
    for _ in range(1000):
        at, damaged = rng.randrange(len(text)), bytearray(packed)
        damaged[rng.randrange(len(packed) - len(text))] = rng.randrange(256)
        typed = (
            text[:at] + rng.choice(["", *'09-;:=,"\n Z\N{ARABIC-INDIC DIGIT ONE}']) + text[at + 1 :]
        )
        for make in (lambda: pack(typed, "UTC", None), lambda: bytes(damaged)):  # noqa: B023
            try:
                assert unpack(make()).count_slice(0, 2**62, 0, 1000)[0] >= 0
            except ScheduleError:
                refused += 1
    assert 500 < refused < 1900


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (RULE, "Every 2 weeks on Tuesdays at 09:00, from 2 March 2027"),
        ("FREQ=DAILY;COUNT=10", "Every day at 09:00, from 2 March 2027, 10 times"),
        ("FREQ=YEARLY", "Every year on the 2nd in March at 09:00, from 2 March 2027"),
        (
            "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1",
            "Every month on Monday to Friday at 09:00, but only the last of these in each month, "
            "from 2 March 2027",
        ),
        (
            "FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13;UNTIL=20300101",
            "Every month on Fridays if that is the 13th at 09:00, from 2 March 2027, "
            "until 1 January 2030",
        ),
        (
            "FREQ=MONTHLY;BYMONTHDAY=31;SKIP=BACKWARD\nEXDATE:20270331",
            "Every month on the 31st (or the nearest earlier date) at 09:00, "
            "from 2 March 2027, with 1 exception",
        ),
        (
            "FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11",
            "Every 20 minutes in the hours starting at 09:00 to 11:00, from 2 March 2027 at 09:00",
        ),
    ],
)
def test_descriptions(rule, words):
    assert parse(f"{START}\nRRULE:{rule}").describe() == f"{words} (Europe/Berlin)"
