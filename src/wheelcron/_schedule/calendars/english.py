"""What a calendar does to a schedule, in English."""

from wheelcron._model.options import Options


def calendar_clause(options: Options) -> str:
    """It follows the schedule's own words. It is empty for an entry with no calendar."""
    if options.calendar is None:
        return ""
    calendar = f"the calendar {options.calendar!r}"
    if options.roll == "skip":
        return f", except on days that are closed in {calendar}"
    forward = options.roll == "forward"
    if options.working_day == 1:
        nearest = "next" if forward else "previous"
        return f", or on the {nearest} open day if that day is closed in {calendar}"
    from wheelcron._schedule.english import ordinal  # which loads the parser

    nth, way = ordinal(options.working_day), "from" if forward else "back from"
    return f", moved to the {nth} open day in {calendar}, counting {way} that day"
