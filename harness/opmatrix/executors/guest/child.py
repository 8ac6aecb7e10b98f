"""The life of the forked child that runs one cell."""

import ctypes
import errno
import os
import resource
import signal
import sys
import tempfile
import traceback
from typing import TYPE_CHECKING, Any, Callable, Dict, NoReturn, Optional

from .frames import CrashRecorder
from .job import Job, Stop
from .stages import drive

if TYPE_CHECKING:
    from opmatrix.executors.contract import Driver

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)
# Raised by a driver's own line, these are slips of ours and no answer of the vendor's.
_SLIPS = (AttributeError, NameError, TypeError, ImportError, LookupError, AssertionError, OSError)
_MACHINE_ERRORS = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EMFILE,
    errno.ENFILE,
    errno.EROFS,
    errno.EAGAIN,
)


def run_cell(
    load_driver: Callable[[], "Driver"],
    request: Dict[str, Any],
    folder: str,
    log: int,
    recorder: Optional[CrashRecorder],
) -> NoReturn:
    status = 1
    try:
        _isolate(folder, log)
        driver = load_driver()
        if recorder:
            recorder.arm(_create(folder, "frames"))
        job = Job(request, folder, _create(folder, "journal"))
        pid = os.getpid()
        ending = _drive(driver, job, request["task"])
        if os.getpid() == pid:  # A toolchain's own fork may return here too.
            job._record(**ending)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _create(folder: str, name: str) -> int:
    return os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def _isolate(folder: str, log: int) -> None:
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.setpgid(0, 0)
    _LIBC.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    signal.set_wakeup_fd(-1)
    # Python ignores SIGXFSZ, and a toolchain may then go on with a file that was cut off.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    work = os.path.join(folder, "work")
    os.mkdir(work)
    os.mkdir(os.path.join(folder, "outputs"))
    os.mkdir(os.path.join(folder, "progress"))
    os.chdir(work)
    os.environ["TMPDIR"] = tempfile.tempdir = work


def _drive(driver: "Driver", job: Job, task: str) -> Dict[str, Any]:
    try:
        drive(driver, job, task)
    except Stop as stop:
        in_stage = job._began_in_stage(stop)
        return {"ending": stop.ending, "message": stop.message, "in_stage": in_stage}
    except SystemExit as stop:
        message = f"exit status {stop.code}"
        return {"ending": "exited", "message": message, "in_stage": job._began_in_stage(stop)}
    except Exception as error:
        ours = not job._began_in_stage(error) or _is_ours(error, os.path.dirname(driver.__file__))
        # Neither our frames nor their temporary paths belong in a vendor's log.
        traceback.print_exception(type(error), error, None if not ours else error.__traceback__)
        ending = "oom" if isinstance(error, MemoryError) else "raised"
        return {
            "ending": "harness-error" if ours else ending,
            "in_stage": not ours,
            "exception": type(error).__name__,
            "raised_in": traceback.extract_tb(error.__traceback__)[-1].name,
            "message": str(error)[-100000:] + (_drivers_line(error, driver) if ours else ""),
        }
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return {"ending": "finished"}


def _drivers_line(error: Exception, driver: "Driver") -> str:
    folder = os.path.dirname(driver.__file__)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if os.path.dirname(frame.filename) == folder]
    return f" ({os.path.basename(own[-1].filename)}:{own[-1].lineno})" if own else ""


def _is_ours(error: Exception, our_folder: str) -> bool:
    if isinstance(error, OSError) and error.errno in _MACHINE_ERRORS:
        return True
    innermost = traceback.extract_tb(error.__traceback__)[-1].filename
    return isinstance(error, _SLIPS) and innermost.startswith(our_folder)
