"""A customer's pages. Each finds a report among the customer's own, and only then its entry."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

import wheelcron
from reports.forms import ReportForm
from reports.models import Report
from reports.sending import send_report
from wheelcron.django import client

PLAN = {"max_entries": 20, "min_interval": 60}
WAIT_SECONDS = 10


def own_report(request, pk):
    return get_object_or_404(Report, pk=pk, owner=request.user)


@login_required
def report_list(request):
    entries = {entry.id: entry for entry in client().entries(tenant=request.user.pk)}
    reports = request.user.report_set.order_by("pk")
    rows = [(report, entries.get(report.entry_id)) for report in reports]
    return render(request, "reports/list.html", {"rows": rows})


@login_required
def create(request):
    return report_form(request, Report(owner=request.user), None)


@login_required
def edit(request, pk):
    report = own_report(request, pk)
    return report_form(request, report, client().entry(report.entry_id))


def report_form(request, report, entry):
    initial = {"title": report.title}
    if entry:  # an entry is gone once its schedule has ended
        initial |= {"schedule": entry.schedule, "tz": entry.tz, "version": entry.version}
    form, preview = ReportForm(request.POST or None, initial=initial), None
    if form.is_valid():
        given = form.cleaned_data
        if "preview" in request.POST:
            times = given["parsed"].upcoming(timezone.now(), 5)
            preview = {"words": given["parsed"].describe(), "times": times}
        else:
            try:
                save(report, entry, given)
                return redirect("reports")
            except (wheelcron.ConflictError, wheelcron.UnknownEntryError):
                form.add_error(None, "This report has changed meanwhile. Reload the page.")
            except (wheelcron.QuotaError, wheelcron.ScheduleError) as error:
                form.add_error(None, str(error))
    return render(request, "reports/form.html", {"form": form, "preview": preview})


@transaction.atomic
def save(report, entry, given):
    """The report and its entry are saved together, or not at all."""
    report.title = given["title"]
    report.save()
    timing = {"schedule": given["schedule"], "tz": given["tz"]}
    if entry:
        client().update(entry.id, if_version=given["version"], **timing)
    else:
        client().set_tenant(report.owner_id, **PLAN)
        client().add(
            job=send_report,
            args=[report.pk],
            id=report.entry_id,
            tenant=report.owner_id,
            keep_result=True,
            retries=2,
            **timing,
        )


def action(change):
    """Makes a view of a function that does something to one of the customer's reports."""

    @login_required
    @require_POST
    def view(request, pk):
        try:
            change(request, own_report(request, pk))
        except wheelcron.UnknownEntryError:
            messages.error(request, "Its schedule has ended. Give it a new one.")
        return redirect("reports")

    return view


@action
def pause(request, report):
    client().pause(report.entry_id)


@action
def resume(request, report):
    client().resume(report.entry_id)


@action
def delete(request, report):
    report.delete()


@action
def run_now(request, report):
    key = client().run_now(report.entry_id)
    try:
        run = client().wait(key, timeout=WAIT_SECONDS)
        messages.info(request, f"“{report.title}” ran: {run.outcome}.")
    except TimeoutError:
        messages.info(request, f"“{report.title}” has not finished yet.")
