"""The demo: a seeded synthetic world, with its catalog and its study file."""

from pathlib import Path

from downwind.errors import InputError, some
from downwind.storage import Location, code_version, is_local, key, locate, publish, publish_json, read_json

RECORD = ".downwind-demo.json"
DATA = ("model", "observations", "truth.csv")
EDITABLE = ("study.yaml", "catalog.yaml", "stations.csv")


def demo(
    directory: Location,
    *,
    seed: int = 0,
    training_years: int = 3,
    members: int = 3,
    years: int = 2,
    stations: int = 4,
    sizes: bool = True,
    step_hours: int = 3,
) -> Path:
    """Write the synthetic world into `directory`, and return the path of its study file.

    Each scenario has `members` members of `years` years. Without `sizes`, PM2.5 is the only target. An hourly study
    needs `step_hours=1`. A world that is already there is left as it is, and a file that was edited is never replaced.
    """
    arguments = (seed, training_years, members, years, stations, sizes, step_hours)
    place = locate(directory)
    if not is_local(place):
        raise InputError(f"The demo is written to a local folder, not to {place}. Copy it there afterwards.")
    folder = Path(place.path)
    record = read_json(place / RECORD) if (folder / RECORD).is_file() else None
    if record is None and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds files that are not the demo's. Choose a new or empty folder.")

    wanted = {"world": list(arguments), "code": code_version("synthetic")}
    written = record["written"] if record else {}
    if record and record["finished"] == wanted and all((folder / name).exists() for name in DATA + EDITABLE):
        return folder / "study.yaml"
    edited = [name for name in EDITABLE if (folder / name).exists() and _digest(folder / name) != written.get(name)]
    if record and edited and record["world"] != wanted["world"]:
        raise InputError(f"{folder} holds another demo, in which you edited {some(edited)}. Choose a new folder.")

    from downwind.synthetic import files, runs  # late, so that finding the world in place costs no imports

    world = runs.World(*arguments)
    texts = {name: text for name, text in files.documents(world).items() if name not in edited}
    record = {"world": wanted["world"], "written": written | {n: key(t) for n, t in texts.items()}, "finished": None}
    publish_json(place / RECORD, record)
    for name, text in texts.items():
        publish(place / name, text)
    files.write_data(world, folder)
    publish_json(place / RECORD, record | {"finished": wanted})
    return folder / "study.yaml"


def _digest(path: Path) -> str:
    return key(path.read_text("utf-8", errors="replace"))
