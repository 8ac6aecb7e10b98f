"""The steps of the nightly run. With no step named, it takes all but the hunt on this machine.

Every step works out the same jobs from these variables:

  NIGHTLY_OPTIONS     arguments for `opmatrix run` (--suite nightly --executor docker)
  NIGHTLY_TOOLCHAINS  what the shards run, as -t takes them (each that has been tried,
                      but for those that install only when named)
  NIGHTLY_SHARDS      how many shards (8)
  NIGHTLY_OWN_JOBS    TOOLCHAIN=RUNNER pairs: each gets a job of its own, which pulls its images
  NIGHTLY_IMAGES      a folder in which a job keeps the images that it built, for the next night
  NIGHTLY_HUNT        arguments for `opmatrix fuzz` (--budget 1800 --executor docker)
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

OUT = Path("opmatrix-out/nightly")
OPMATRIX = (sys.executable, "-m", "opmatrix")
FAULT, BAD_INPUT, NO_VERDICT = 1, 2, 3


@dataclass(frozen=True)
class Job:
    name: str
    runner: str
    toolchains: tuple[str, ...]
    # None for a job of its own.
    shard: str | None = None

    @property
    def folder(self) -> Path:
        return OUT / "jobs" / self.name


def setting(name: str, default: str = "") -> list[str]:
    """A variable's words. CI gives an empty value for one that isn't set."""
    try:
        return shlex.split(os.environ.get(name, "").strip() or default)
    except ValueError as error:
        refuse(f"{name}: {error}")


def refuse(message: str) -> NoReturn:
    print(f"nightly: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)


def call(*command: str | Path) -> int:
    print("+", shlex.join(map(str, command)), flush=True)
    return subprocess.run(command).returncode


def plan() -> list[Job]:
    own = {}
    for pair in setting("NIGHTLY_OWN_JOBS"):
        toolchain, _, runner = pair.partition("=")
        if not (toolchain and runner) or "/" in toolchain:
            refuse(f"NIGHTLY_OWN_JOBS: {pair!r} is not TOOLCHAIN=RUNNER")
        own[toolchain] = Job(f"own-{toolchain}", runner, (toolchain,))
    count = " ".join(setting("NIGHTLY_SHARDS", "8"))
    if not count.isdecimal() or int(count) < 1:
        refuse(f"NIGHTLY_SHARDS: {count!r} is not a number from 1 up")
    shared = tuple(name for name in setting("NIGHTLY_TOOLCHAINS") or tried() if name not in own)
    shards = [
        Job(f"shard-{index}", "ubuntu-latest", shared, f"{index}/{count}")
        for index in range(1, int(count) + 1)
    ]
    return [*(shards if shared else []), *own.values()]


def tried() -> list[str]:
    listing = subprocess.run([*OPMATRIX, "toolchains", "--json"], stdout=subprocess.PIPE)
    if listing.returncode:
        sys.exit(listing.returncode)
    found = json.loads(listing.stdout)["toolchains"]
    return [each["name"] for each in found if each["tried"] and not each["on_request"]]


def run(job: Job) -> int:
    """Faults are the merge's to report, so a job fails only if it has no verdict."""
    # If the job fails to start, the last night's results must not pass for tonight's.
    shutil.rmtree(job.folder, ignore_errors=True)
    selection = [f"--toolchain={name}" for name in job.toolchains]
    options = setting("NIGHTLY_OPTIONS", "--suite nightly --executor docker")
    images = os.environ.get("NIGHTLY_IMAGES")
    if images:
        load_images(Path(images))
    if job.shard:
        options += ["--shard", job.shard]
    elif status := call(*OPMATRIX, "toolchains", "install", *selection, "--executor", "docker"):
        return status
    status = call(*OPMATRIX, "run", *options, *selection, "--out", job.folder)
    if not (job.folder / "results.jsonl").is_file():
        return status if status > FAULT else NO_VERDICT
    if images:
        save_images(Path(images), job.folder / "results.jsonl")
    return 0 if status == FAULT else status


def hunt() -> int:
    """On the day's seed. Most hunts find something, so it fails only if it has no verdict."""
    selection = [f"--toolchain={name}" for name in setting("NIGHTLY_TOOLCHAINS") or tried()]
    options = setting("NIGHTLY_HUNT", "--budget 1800 --executor docker")
    seed = f"--seed={datetime.now(UTC):%Y%m%d}"
    status = call(*OPMATRIX, "fuzz", seed, *options, *selection, "--out", OUT / "hunt")
    return 0 if status == FAULT else status


def load_images(folder: Path) -> None:
    if (folder / "images.tar").is_file() and call("docker", "load", "-i", folder / "images.tar"):
        # The run builds them again, and then they are saved again.
        (folder / "tags.txt").unlink(missing_ok=True)


def save_images(folder: Path, results: Path) -> None:
    """Keep the newest image of each version that the job ran. `tags.txt` names them."""
    records = map(json.loads, results.read_bytes().split(b"\n")[:-1])
    used = {f"opmatrix/{r['toolchain'].lower()}:{r['version'].replace('+', '_')}" for r in records}
    listing = ["docker", "image", "ls", "--format", "{{.Repository}}:{{.Tag}}", "opmatrix/*"]
    newest_first = subprocess.run(listing, stdout=subprocess.PIPE, text=True).stdout.split()
    newest = {tag.rpartition("-")[0]: tag for tag in reversed(newest_first)}
    tags = sorted(newest[name] for name in used & newest.keys())
    index = folder / "tags.txt"
    if not tags or (index.is_file() and index.read_text().split() == tags):
        return
    folder.mkdir(parents=True, exist_ok=True)
    index.unlink(missing_ok=True)
    if call("docker", "save", "-o", folder / "images.tar", *tags) == 0:
        index.write_text("\n".join(tags) + "\n")


def merge(jobs: list[Job]) -> int:
    present = [job for job in jobs if (job.folder / "results.jsonl").is_file()]
    folders = [job.folder for job in present]
    # `report` sees a missing shard from its siblings, but not a run that left nothing at all.
    for toolchains in sorted({job.toolchains for job in jobs} - {j.toolchains for j in present}):
        folders.append(lost_run([job for job in jobs if job.toolchains == toolchains]))
    return call(*OPMATRIX, "report", *folders, "--out", OUT / "report")


def lost_run(jobs: list[Job]) -> Path:
    """A stored run that holds none of its shards."""
    folder = OUT / "lost" / jobs[0].name
    folder.mkdir(parents=True, exist_ok=True)
    notice = f"No results came from {', '.join(job.name for job in jobs)}."
    info = {"plan": jobs[0].name, "shards": [], "shard_count": len(jobs), "notices": [notice]}
    (folder / "run.json").write_text(json.dumps({"schema": 1, "finished": True, **info}))
    (folder / "results.jsonl").write_text("")
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps = parser.add_subparsers(dest="step")
    steps.add_parser("plan", help="print the jobs as JSON")
    steps.add_parser("run", help="run one job").add_argument("job", help="its name in the plan")
    steps.add_parser("merge", help=f"merge the jobs' results into {OUT / 'report'}")
    steps.add_parser("hunt", help=f"hunt for new faults, into {OUT / 'hunt'}")
    args = parser.parse_args()
    if args.step == "hunt":
        return hunt()
    jobs = {job.name: job for job in plan()}
    if args.step == "plan":
        print(json.dumps([{"name": job.name, "runner": job.runner} for job in jobs.values()]))
        return 0
    if args.step == "run":
        if args.job not in jobs:
            refuse(f"no job {args.job!r}; the plan has {', '.join(jobs)}")
        return run(jobs[args.job])
    failed = [] if args.step == "merge" else [job for job in jobs.values() if run(job)]
    status = merge(list(jobs.values()))
    return NO_VERDICT if failed else status


if __name__ == "__main__":
    sys.exit(main())
