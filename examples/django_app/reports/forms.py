from django import forms

import wheelcron


class ReportForm(forms.Form):
    title = forms.RegexField(r"\A[^\r\n]*\Z", max_length=100)  # it is a mail's subject
    schedule = forms.CharField(help_text="Such as “every weekday at 9am” or “0 9 1 * *”")
    tz = forms.CharField(label="Time zone", initial="UTC")
    version = forms.IntegerField(required=False, min_value=1, widget=forms.HiddenInput)

    def clean(self):
        """wheelcron's errors are written for whoever typed the schedule."""
        given = super().clean()
        if "schedule" in given and "tz" in given:
            try:
                given["parsed"] = wheelcron.parse(given["schedule"], given["tz"])
            except wheelcron.WheelcronError as error:
                raise forms.ValidationError(str(error)) from None
        return given
