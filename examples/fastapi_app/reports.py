"""The job. Workers import this module, so it is kept apart from the web application."""

from enum import StrEnum

from pydantic import BaseModel, Field

import wheelcron


class Format(StrEnum):
    PDF = "pdf"
    CSV = "csv"


class Report(BaseModel):
    title: str = Field(max_length=200)
    format: Format = Format.PDF


def send_report(report: Report) -> dict[str, str]:
    context = wheelcron.current()
    # A real job would store context.key with its work, so that a repeated run does nothing.
    print(f"sent {report.title!r} to {context.tenant} for {context.key}", flush=True)
    return {"file": f"{report.title}.{report.format.value}"}
