"""Test programs whose cases compare the GPU with the CPU themselves, and print a verdict each."""

import json
import re
import tempfile

from tests.clients import ways

TARGETS = ("gfx1100", "gfx1201", "gfx942")
AMDS = "/usr/libexec/rocm"
GTEST = re.compile(r"\[ +(?P<verdict>OK|SKIPPED|FAILED) +\] (?P<case>[^\s,]+).* \(\d+ ms\)$", re.MULTILINE)
PASSED, SKIPPED = {"OK", "PASS"}, {"SKIPPED", "KNOWN FAILURE"}
UNMARKED = ".*"  # as `host_cases`, where a name does not tell whether the case returns early


def output_of(target, *command, **variables):
    run = ways.run("bare", target, *command, **variables)
    assert run.status == 0, str(run)
    return run.output


def gtest_cases(target, *command):
    with tempfile.NamedTemporaryFile("r", suffix=".json") as listing:
        output_of(target, *command, "--gtest_list_tests", f"--gtest_output=json:{listing.name}")
        suites = json.load(listing)["testsuites"]
    names = (f"{suite['name']}.{case['name']}" for suite in suites for case in suite["testsuite"])
    return [name for name in names if "DISABLED_" not in name]


def gtest_filter(cases):
    return "--gtest_filter=" + ":".join(cases)


def verdicts(run, pattern):
    """Each case's name and verdict, and whether a kernel ran since the case before."""
    text, kernels = "", []
    for line in run.output.splitlines(keepends=True):
        text += ways.RECORD.sub("", line)
        if ways.dispatches_in(line):
            kernels.append(len(text))
    found, start = [], -1
    for match in pattern.finditer(text):
        found.append((match["case"], match["verdict"], any(start < at < match.end() for at in kernels)))
        start = match.end()
    return found


class Suite:
    """The runs of one library's programs on one chip. Only a case that matches `host_cases` may pass with no kernel."""

    def __init__(self, target, pattern=GTEST, host_cases=None):
        self.target, self.pattern, self.host_cases = target, pattern, host_cases
        self.cases, self.spilled = [], set()

    def compare(self, at_least, *command, **variables):
        assert at_least, f"no case was chosen, so all would run: {command}"

        def results(run):
            found = verdicts(run, self.pattern)
            assert len(found) >= at_least and all(each[1] in PASSED | SKIPPED for each in found), str(run)
            idle = [case for case, verdict, has_kernel in found if verdict in PASSED and not has_kernel]
            assert all(self.host_cases and re.match(self.host_cases, case) for case in idle), f"no kernel ran: {idle}"
            return found

        runs = ways.compare(self.target, *command, results=results, may_idle=True, **ways.INTERLEAVED, **variables)
        self.cases += results(runs["spilled"])
        self.spilled |= runs["spilled"].kernels_with("spilled_bytes")

    def conclude(self):
        """A case that skips on this chip, or is the host's, counts for nothing."""
        ran = sum(verdict in PASSED and has_kernel for _, verdict, has_kernel in self.cases)
        print(f"{self.target}: {len(self.cases)} cases, {ran} passed with kernels; {len(self.spilled)} kernels spilled")
        assert ran > len(self.cases) / 3 and self.spilled
