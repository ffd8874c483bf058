"""The survey of overdue runs."""

from engine_rig import Rig

from wheelcron._engine.waiting import OverdueSurvey
from wheelcron._model.waiting import OverdueRow


def test_a_survey_in_slices_keeps_its_last_figures_until_it_has_new_ones():
    rig = Rig(workers=1)
    for number in range(8):
        rig.queue(f"t{number}", 50 + 10 * number, 60_000)
    rig.play(5000)
    survey, slices = OverdueSurvey(rig.engine), 0
    survey.begin()
    while survey.is_under_way:
        assert not survey.found
        survey.advance(100)
        slices += 1
    total, *tenants = map(OverdueRow._make, survey.found["worker"])
    assert (slices, total.runs) == (7, 679)
    assert [(row.tenant, row.runs) for row in tenants] == [
        (f"t{number}", 50 + 10 * number) for number in (7, 6, 5, 4, 3)
    ]
    assert 4000 <= total.waited <= 5000


def test_the_largest_tenant_is_found_after_thousands_of_small_ones():
    rig = Rig(workers=1)
    for number in range(2100):
        rig.queue(f"t{number}", 1, 60_000)
    rig.queue("large", 300, 60_000)
    rig.play(2000)
    survey = OverdueSurvey(rig.engine)
    survey.begin()
    survey.advance(10_000)
    total, largest, *_ = map(OverdueRow._make, survey.found["worker"])
    assert (total.runs, largest.tenant, largest.runs) == (2399, "large", 300)
