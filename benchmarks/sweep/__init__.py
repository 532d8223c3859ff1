"""The sweep, which times every operator through each interface, and lists the worst first."""

import sys

from benchmarks import ROOT

# The tests' list of operators is the sweep's too.
sys.path.append(str(ROOT / "tests" / "python"))
