"""Calendars: which days are open, and what becomes of an occurrence on a closed one."""
