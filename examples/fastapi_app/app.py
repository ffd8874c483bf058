"""Customers create, preview, edit, pause and run their own schedules."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, HTTPException, Path, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from reports import Report, send_report

import wheelcron
from wheelcron.web import dashboard

NAME = r"^[a-z0-9][a-z0-9-]{0,62}$"  # no colon, so that no two tenants can share an id

scheduler = wheelcron.Scheduler(
    workers=2,
    store=os.environ.get("WHEELCRON_STORE", "sqlite:///schedules.db"),
    timeout=60,
    tenant_limit=1,
)
schedules = wheelcron.AsyncClient(scheduler)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    await asyncio.to_thread(scheduler.start)
    try:
        async with schedules:
            await schedules.set_tenant_defaults(max_entries=100, min_interval=60)
            yield
    finally:
        await asyncio.to_thread(scheduler.stop, timeout=20)


app = FastAPI(lifespan=lifespan)
# For operators: it shows every tenant. FastAPI's dependencies do not guard a mount; the token does.
app.mount("/cron", dashboard(scheduler, token=os.environ.get("WHEELCRON_TOKEN")))


async def current_tenant(x_tenant: Annotated[str, Header(pattern=NAME)]) -> str:
    """Replace this with your authentication: here, anyone can claim to be any tenant."""
    return x_tenant


Tenant = Annotated[str, Depends(current_tenant)]


async def entry_id(tenant: Tenant, name: Annotated[str, Path(pattern=NAME)]) -> str:
    return f"{tenant}:{name}"


EntryId = Annotated[str, Depends(entry_id)]


class Timing(BaseModel):
    schedule: str
    tz: str = "UTC"


class NewSchedule(Timing):
    report: Report


class Edit(BaseModel):
    version: int = Field(gt=0, description="The version that the customer's form shows.")
    schedule: str | None = None
    tz: str | None = None
    report: Report | None = None


def shown_run(run: wheelcron.Run) -> dict[str, Any]:
    """`run.error` is a traceback, which is for operators."""
    return {"key": run.key, "outcome": run.outcome, "at": run.finished_at, "result": run.result}


def shown(entry: wheelcron.Entry | None) -> dict[str, Any]:
    if entry is None:
        raise HTTPException(404, "no such schedule")
    (report,) = entry.args
    return {
        "name": entry.id.partition(":")[2],
        "version": entry.version,
        "schedule": entry.schedule,
        "tz": entry.tz,
        "report": report,
        "paused": entry.paused,
        "next": entry.next,
        "last_run": entry.last_run and shown_run(entry.last_run),
    }


def refuse(kind: type[Exception], status: int, detail: str | None = None) -> None:
    @app.exception_handler(kind)
    async def respond(_: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": detail or str(error)}, status)


refuse(wheelcron.ScheduleError, 422)
refuse(wheelcron.OptionError, 422)
refuse(wheelcron.QuotaError, 403)
refuse(wheelcron.UnknownEntryError, 404, "no such schedule")
refuse(wheelcron.ConflictError, 409, "the schedule exists, or has been edited meanwhile")


@app.post("/preview")
def preview(timing: Timing) -> dict[str, Any]:
    schedule = wheelcron.parse(timing.schedule, timing.tz)
    return {"meaning": schedule.describe(), "next": schedule.upcoming(datetime.now(UTC), 5)}


@app.get("/schedules")
async def list_schedules(tenant: Tenant, after: str | None = None) -> dict[str, Any]:
    page = await schedules.entries(tenant=tenant, order="id", after=after, limit=50)
    return {"schedules": [shown(entry) for entry in page], "cursor": page.cursor}


@app.post("/schedules/{name}", status_code=201)
async def create_schedule(tenant: Tenant, id: EntryId, new: NewSchedule) -> dict[str, Any]:
    await schedules.add(
        new.schedule,
        send_report,
        args=(new.report,),
        id=id,
        tenant=tenant,
        tz=new.tz,
        keep_result=True,
        if_exists="error",
    )
    return await read_schedule(id)


@app.get("/schedules/{name}")
async def read_schedule(id: EntryId) -> dict[str, Any]:
    return shown(await schedules.entry(id))


@app.patch("/schedules/{name}")
async def edit_schedule(id: EntryId, edit: Edit) -> dict[str, Any]:
    changes = edit.model_dump(include={"schedule", "tz"}, exclude_none=True)
    if edit.report:
        changes["args"] = (edit.report,)
    return shown(await schedules.update(id, if_version=edit.version, **changes))


@app.post("/schedules/{name}/pause")
async def pause_schedule(id: EntryId) -> dict[str, Any]:
    await schedules.pause(id)
    return await read_schedule(id)


@app.post("/schedules/{name}/resume")
async def resume_schedule(id: EntryId) -> dict[str, Any]:
    await schedules.resume(id)
    return await read_schedule(id)


@app.post("/schedules/{name}/run")
async def run_schedule(id: EntryId) -> Any:
    key = await schedules.run_now(id)
    try:
        return shown_run(await schedules.wait(key, timeout=20))
    except TimeoutError:  # the run goes on, and will show as the schedule's last
        return JSONResponse({"key": key}, 202)


@app.delete("/schedules/{name}", status_code=204)
async def delete_schedule(id: EntryId) -> None:
    await schedules.remove(id)


@app.get("/schedules/{name}/runs")
async def list_runs(id: EntryId, before: str | None = None) -> dict[str, Any]:
    page = await schedules.history(id, before=before, limit=50)
    return {"runs": [shown_run(run) for run in page], "cursor": page.cursor}
