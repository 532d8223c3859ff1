"""SciPy's installed tests of its CSR and CSC arrays, on `tulle.scipy`'s. It is for pytest."""

import pytest
from scipy.sparse.tests import test_base

import tulle.scipy
from tulle.scipy import csc_array, csr_array


@pytest.fixture(autouse=True)
def _every_product_on_tulle(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(tulle.scipy, "_LEAST_WORK", 1)


class Containers:
    csr_container, csc_container = csr_array, csc_array


class TestCSR(Containers, test_base.TestCSR):
    spcreator = csr_array


class TestCSC(Containers, test_base.TestCSC):
    spcreator = csc_array


class TestCSRNonCanonical(test_base._NonCanonicalCSMixin, TestCSR):
    """With duplicates, stored zeros and unsorted rows."""


class TestCSCNonCanonical(test_base._NonCanonicalCSMixin, TestCSC):
    """The same by columns."""
