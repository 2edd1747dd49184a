"""Every `sh` and `python` block of the manual runs, in order, in a folder of its page's own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SAVED_AS = re.compile(r"# (\S+\.(?:py|toml|csv))\n")


def script(page):
    """The page as one program, so that its Python blocks share their names."""
    steps = []
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if name := SAVED_AS.match(text):
            steps.append(f"Path({name[1]!r}).write_text({text[name.end() :]!r}, encoding='utf-8')")
        elif language == "sh":
            steps.append(f"subprocess.run(['bash', '-eo', 'pipefail', '-c', {text!r}], check=True)")
        elif language == "python":
            steps.append(text)
    return "\n".join(["import subprocess", "from pathlib import Path", *steps]) if steps else ""


@pytest.mark.parametrize("page", [*filter(script, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, small_paper, small_field):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "data").mkdir()
    for path in (small_paper, small_field):
        (tmp_path / "data" / path.name).symlink_to(path)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "-c", script(page)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
