"""Calendars: which days are open, and what becomes of an occurrence on a closed one.

## Calendars

A calendar is a named set of open and closed days. [`set_calendar()`] makes one, and the options
[`calendar`], [`roll`] and [`working_day`] apply it to an entry.

Public holidays need the extra `holidays`, but only in the process that sets the calendar. Their
dates are then kept in the store, or in Redis. If two releases of that package differ, the later
one's dates stay.

The dates run from 2000 to `Calendar.known_until`. That is 2100 for most countries, but as soon as
next year for a few. From three months before then, the scheduler logs a warning each day. Upgrade
the package, and set the calendar again.

A change of calendar holds from the time of the call, even if no replica is running then:

- An occurrence that has come due stays as it was, and does not run again.
- One that would roll into the past runs on the first open day on which its time is still to come.
- An entry whose last occurrence was dropped stays until that time, in case the day reopens.
- No quota refuses the change, even if it brings two runs closer than a tenant's `min_interval`.

A calendar remembers its last 32 changes. If you change it more than 16 times while no replica runs,
the catch-up may use the wrong version of it. Until a replica has applied a change,
`entries(limit=...)` corrects the order of 10,000 entries at most.
"""
