"""Runs test files of every kind side by side, and ends with one line: `N passed, N failed`.

A file's output is shown only if it fails. A sanitizer's report fails the file, from a daemon too.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from support import stores

CHECKOUT = Path(__file__).resolve().parents[1]
CONFORMANCE = CHECKOUT.parent / "shared/conformance/run.py"
SUITES = {
    "unit": "tests/unit/test_*.c",
    "cli": "tests/cli/*.bats",
    "python": "tests/python/test_*.py",
    "stores": "tests/stores/test_*.py",
    "trainers": "tests/trainers/test_*.py",
    "frameworks": "tests/frameworks/test_*.py",
    "install": "tests/install/*.bats",
}
FILE_SECONDS = 1200


@dataclass
class Outcome:
    name: str
    passed: int
    failed: int
    skipped: int
    seconds: float
    output: str


def expand(choice: str) -> list[str]:
    if choice == "conformance":
        return [choice] if CONFORMANCE.exists() else []
    if choice in SUITES:
        return sorted(str(path.relative_to(CHECKOUT)) for path in CHECKOUT.glob(SUITES[choice]))
    if not (CHECKOUT / choice).is_file():
        sys.exit(f"{choice} is neither a test file nor one of: {', '.join(SUITES)}, conformance")
    return [choice]


def command_for(name: str, build: Path, scratch: str) -> list[str]:
    if name == "conformance":
        return [sys.executable, str(CONFORMANCE), str(build / "feedfs")]
    if name.endswith(".c"):
        return [str(build / name.removesuffix(".c"))]
    if name.endswith(".bats"):
        return ["bats", "--tap", "--print-output-on-failure", name]
    # Pytests that share the default folder race to clean it up, and the loser fails.
    return [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--basetemp={scratch}", name]


def environment(name: str, args: argparse.Namespace, reports: Path) -> dict[str, str]:
    env = {key: value for key, value in os.environ.items() if not key.startswith(("MAKE", "MFLAGS"))}
    env |= {
        "FEEDFS": str(args.build / "feedfs"),
        "PYTHON": sys.executable,
        "PYTHONDONTWRITEBYTECODE": "1",
        "CMOCKA_MESSAGE_OUTPUT": "TAP",
    }
    for tool in ("ASAN", "UBSAN", "TSAN"):
        env[f"{tool}_OPTIONS"] = f"log_path={reports}/report:allocator_may_return_null=1"
    env["UBSAN_OPTIONS"] += ":print_stacktrace=1"
    env["TSAN_OPTIONS"] += f":suppressions={Path(__file__).resolve().with_name('support') / 'tsan.supp'}"
    if "address" in args.sanitize and name.endswith(".py"):
        # Python loads our library too late for ASan, and frees little at exit.
        finders = (["cc", f"-print-file-name={library}"] for library in ("libasan.so", "libstdc++.so.6"))
        env["LD_PRELOAD"] = " ".join(subprocess.check_output(find, text=True).strip() for find in finders)
        env["ASAN_OPTIONS"] += ":detect_leaks=0"
    return env


def count(name: str, output: str) -> tuple[int, int, int]:
    """Passed, failed and skipped, from TAP or from a last line in pytest's style."""
    if name.endswith((".c", ".bats")):
        results = re.findall(r"^(not ok|ok) \d+(.*)", output, re.MULTILINE)
        verdicts = ["skip" if "# skip" in rest.lower() else verdict for verdict, rest in results]
        return verdicts.count("ok"), verdicts.count("not ok"), verdicts.count("skip")
    last = output.strip().rpartition("\n")[2]
    found = {word: int(number) for number, word in re.findall(r"(\d+) (passed|failed|error|skipped)", last)}
    return found.get("passed", 0), found.get("failed", 0) + found.get("error", 0), found.get("skipped", 0)


def run_file(name: str, args: argparse.Namespace) -> Outcome:
    start = time.monotonic()
    scratch = tempfile.mkdtemp(prefix="pytest-")
    with tempfile.TemporaryDirectory() as reports, tempfile.TemporaryFile("w+", errors="replace") as log:
        env, command = environment(name, args, Path(reports)), command_for(name, args.build, scratch)
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=CHECKOUT, env=env
        )
        problems = []
        try:
            child.wait(FILE_SECONDS)
        except subprocess.TimeoutExpired:
            problems.append(f"stopped after {FILE_SECONDS} s")
            stop(child)
        log.seek(0)
        output = log.read()
        texts = (report.read_text(errors="replace") for report in Path(reports).iterdir())
        problems += [text for text in texts if re.search("SUMMARY|runtime error", text)]
    passed, failed, skipped = count(name, output)
    only_skips = name.endswith(".py") and child.returncode == 5 and skipped
    if not failed and not only_skips and (child.returncode or not passed + skipped):
        problems.append(f"exit status {child.returncode} after {passed} tests")
    if not failed and not problems:
        shutil.rmtree(scratch, ignore_errors=True)
    output = "\n".join([output, *problems])
    return Outcome(name, passed, failed + len(problems), skipped, time.monotonic() - start, output)


def stop(child: "subprocess.Popen[bytes]") -> None:
    """An interrupt first, which lets the test unmount."""
    child.send_signal(signal.SIGINT)
    try:
        child.wait(20)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def report(outcome: Outcome) -> None:
    if outcome.failed:
        print(outcome.output)
    skipped = f", {outcome.skipped} skipped" if outcome.skipped else ""
    verdict, total = "FAIL" if outcome.failed else "ok", outcome.passed + outcome.failed
    print(
        f"{verdict:4} {outcome.name}: {outcome.passed} of {total}{skipped} ({outcome.seconds:.1f} s)",
        flush=True,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="+", help="suites, or files relative to the checkout")
    parser.add_argument("--build", type=lambda path: Path(path).absolute(), default=CHECKOUT / "build")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--sanitize", default="", help="what the build was compiled with")
    args = parser.parse_args()
    names = [name for choice in args.tests for name in expand(choice)]
    passed = failed = 0
    with contextlib.ExitStack() as stack:
        if any(name.startswith("tests/stores/") for name in names):
            os.environ[stores.RUNNING] = str(stack.enter_context(stores.seaweed()).port)
        pool = ThreadPoolExecutor(args.jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for done in as_completed([pool.submit(run_file, name, args) for name in names]):
            outcome = done.result()
            report(outcome)
            passed, failed = passed + outcome.passed, failed + outcome.failed
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
