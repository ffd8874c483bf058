"""Which days a calendar closes, in English."""

from datetime import date, datetime, timedelta
from itertools import islice

from wheelcron._schedule.calendars.calendar import Calendar
from wheelcron._schedule.english import listing

_DAYS_NAMED, _DAYS_AHEAD = 4, 366
_WEEK = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def calendar_in_words(calendar: Calendar, now: datetime) -> str:
    weekend = [day for day in _WEEK if day[:3].upper() in calendar.weekend]
    closed = [f"on {listing([f'{day}s' for day in weekend])}"] if weekend else []
    if calendar.holidays:
        known = f", which are known until {calendar.known_until}"
        closed.append(f"on the public holidays of {calendar.holidays}{known}")
    sentences = [f"Closed {', and '.join(closed)}."] if closed else []
    ahead = [now.date() + timedelta(days=number) for number in range(_DAYS_AHEAD)]
    for words, is_open in (("It next closes", False), ("It opens", True)):
        unusual = (d for d in ahead if calendar.is_open(d) == is_open == (_day_of(d) in weekend))
        if days := [f"{_day_of(day)} {day}" for day in islice(unusual, _DAYS_NAMED)]:
            sentences.append(f"{words} on {listing(days)}.")
    return " ".join(sentences) or "Open on every day of the coming year."


def _day_of(day: date) -> str:
    return _WEEK[day.weekday()]
