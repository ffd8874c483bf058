from django.contrib import admin
from django.contrib.auth.views import LoginView
from django.urls import path
from reports import views

urlpatterns = [
    path("", views.report_list, name="reports"),
    path("new/", views.create, name="create"),
    path("<int:pk>/", views.edit, name="edit"),
    path("<int:pk>/pause/", views.pause, name="pause"),
    path("<int:pk>/resume/", views.resume, name="resume"),
    path("<int:pk>/run/", views.run_now, name="run"),
    path("<int:pk>/delete/", views.delete, name="delete"),
    path("login/", LoginView.as_view(), name="login"),
    path("admin/", admin.site.urls),  # the dashboard is in here
]
