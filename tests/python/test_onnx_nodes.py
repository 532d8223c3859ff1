"""ONNX's own tests of each operator that the importer claims."""

import functools
import importlib.util
import re
import warnings

import numpy as np
import pytest

import tulle

if importlib.util.find_spec("onnx") is None:
    pytest.skip("needs onnx", allow_module_level=True)

import onnx
import onnx.backend.test.case.node

pytestmark = pytest.mark.llvm

# All that docs/models.md says is refused of these operators.
REFUSALS = re.compile(
    r"has the type .*, which is not supported"
    r"|Pool with (dilations|kernel_shape)=|Conv\w* with kernel_shape=|Pad with mode='wrap'"
    r"|(MaxPool|Dropout|BatchNormalization) with \d outputs|training.mode|Cast with to="
)


@functools.cache
def cases_by_operator():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = onnx.backend.test.case.node.collect_testcases()
    found = {}
    for case in cases:
        if len(nodes := case.model.graph.node) == 1 and "_expanded" not in case.name:
            found.setdefault(nodes[0].op_type, []).append(case)
    return found


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def check(case):
    model = tulle.onnx.load(case.model)
    for inputs, outputs in case.data_sets:
        results = model(*map(as_array, inputs))
        results = results if isinstance(results, tuple) else [results]
        for found, expected in zip(results, map(as_array, outputs), strict=True):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), case.name
            if found.dtype.kind in "biu":
                np.testing.assert_array_equal(found, expected, case.name)
                continue
            # The expected values of 16 bits were rounded after each of their steps.
            slack = {"float16": 2**-9, "bfloat16": 2**-6}.get(found.dtype.name, 0)
            wide = (found.astype(np.float64), expected.astype(np.float64))
            np.testing.assert_allclose(*wide, max(case.rtol, slack), case.atol, err_msg=case.name)


@pytest.mark.parametrize("operator", [name for name in tulle.onnx.operators() if "." not in name])
def test_an_operator_passes_its_node_tests(operator):
    passed = 0
    for case in cases_by_operator()[operator]:
        try:
            check(case)
            passed += 1
        except tulle.Error as refusal:
            if not REFUSALS.search(str(refusal)):
                refusal.add_note(case.name)
                raise
    assert passed
