"""docs/django.md, followed in a new project."""

import re
import shutil
from pathlib import Path

GUIDE = (Path(__file__).parents[2] / "docs" / "django.md").read_text(encoding="utf-8")


def test_the_guide_works_in_what_startproject_gives(shop):
    shutil.rmtree(shop.root / "shop")
    (shop.root / "manage.py").unlink()
    shop.python("-m", "django", "startproject", "mysite", ".")
    shop.manage("startapp", "shop")
    settings, *files = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    with (shop.root / "mysite" / "settings.py").open("a") as file:
        file.write(f'INSTALLED_APPS += ["shop"]\n{settings}')
    shop.write({re.match(r"# (\S+)", code)[1]: code for code in files})

    assert "Ran 1 test" in shop.manage("test").stderr
    shop.manage("migrate")
    assert (shop.root / "db.wheelcron.sqlite3").exists()
    shop.manage("shell", "-c", "from shop.digests import sign_up; sign_up('ann', 'a@example.com')")
    scheduler = shop.start("manage.py", "wheelcron", "run")
    assert "digest:1" in shop.manage("wheelcron", "list").stdout
    shop.project.wait_for_log("shop/count_users: there are 1 users")
    scheduler.terminate()
    assert scheduler.wait() == 0
    assert "WARNING" not in shop.project.log.read_text()
