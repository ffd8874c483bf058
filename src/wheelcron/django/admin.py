"""The dashboard, as a page of Django's admin."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.middleware.csrf import get_token
from django.urls import path, reverse

from wheelcron._model.errors import MissingExtraError
from wheelcron._model.extras import needing
from wheelcron.django.models import Dashboard


@admin.register(Dashboard)
class DashboardAdmin(admin.ModelAdmin):  # type: ignore[misc]
    """For an AdminSite of your own: `site.register(Dashboard, DashboardAdmin)`."""

    def has_add_permission(self, request: Any) -> bool:
        return False

    def has_delete_permission(self, request: Any, obj: object = None) -> bool:
        return False

    def get_urls(self) -> list[Any]:
        protected = self.admin_site.admin_view(self._show)  # it checks the login, and CSRF

        def view(request: Any, page: str = "") -> Any:
            if request.method == "POST":  # the dashboard's forms call the CSRF token "key"
                request.META.setdefault(settings.CSRF_HEADER_NAME, request.POST.get("key", ""))
            return protected(request, page)

        view.csrf_exempt = True  # type: ignore[attr-defined]  # the middleware would look too soon
        return [path("", view, name="wheelcron_dashboard_changelist"), path("<path:page>", view)]

    def _show(self, request: Any, page: str) -> Any:
        may_edit = self.has_change_permission(request)
        is_edit = request.method not in ("GET", "HEAD")
        if not (may_edit if is_edit else self.has_view_permission(request)):
            raise PermissionDenied
        try:
            with needing("web"):
                from wheelcron.django._dashboard import respond
        except MissingExtraError as error:
            return HttpResponse(str(error), status=501, content_type="text/plain")
        home = reverse(f"{self.admin_site.name}:index")
        response = respond(request, page, get_token(request) if may_edit else None, home)
        if is_edit and response.status_code == 303:
            _record(request, page)
        return response


def _record(request: Any, action: str) -> None:
    """Among the admin's recent actions, so that it is known who did it."""
    query = request.GET
    subject = query.get("id") or query.get("key") or f"tenant {query.get('tenant')}"
    LogEntry.objects.create(
        user_id=request.user.pk,
        content_type=ContentType.objects.get_for_model(Dashboard),
        object_repr=f"{action}: {subject}"[:200],
        action_flag=CHANGE,
        change_message=action,
    )
