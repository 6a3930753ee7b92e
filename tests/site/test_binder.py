import json
from pathlib import Path

from minitvm.course.handout import TOUR

ROOT = Path(__file__).parents[2]


def test_binders_workspace_opens_the_tour():
    data = json.loads((ROOT / "binder/workspace.json").read_text("utf-8"))["data"]
    tab = data[data["layout-restorer:data"]["main"]["current"]]
    assert tab["data"]["path"] == f"notebooks/{TOUR}"
    assert (ROOT / tab["data"]["path"]).is_file()
