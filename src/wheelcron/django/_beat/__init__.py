"""Importing the periodic tasks of django-celery-beat.

## Importing from django-celery-beat

`manage.py wheelcron import-beat` makes each periodic task the entry `beat:NAME`, which sends the
task to Celery with its arguments, queue, priority and headers. Its status is 1 if a task could not
be taken.

- A crontab keeps its times and zone. If both day fields are set, both must match, as in beat.
- An interval goes on from beat's last run.
- A clocked or one-off task runs once, and at once if it is overdue. One that has run is left out.
- A disabled task is paused.
- `start_time` and `expires` become `start` and `end`. A task that has expired is left out.
- A solar task is not taken.

`--dry-run` changes nothing. A second import adds what is new and names the entries that differ, and
`--replace` changes those too. `--prefix` replaces `beat:`. If your project does not import its
Celery app as Django starts, name it with `--app`.
"""
