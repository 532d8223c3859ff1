"""The list of suites.

A suite is a generator that takes `Options` and yields races and figures. Each race is run before
the generator goes on. Its module is imported only when it runs, since loading PyTorch changes
which threads Tulle uses.
"""

from typing import NamedTuple

from tulle._cli.bench.timing import ROUNDS, Pace


class Suite(NamedTuple):
    # It has a function with the suite's name.
    module: str
    summary: str
    pace: Pace = Pace(ROUNDS)


SUITES = {
    "sweep": Suite("sweep.suite", "Every operator and interface, the worst first", Pace(3, 0.004)),
    "streams": Suite("sweep.streams", "Compilations in a stream of new shapes"),
    "calls": Suite("suites.calls", "Warm calls on a matrix of 20 × 20"),
    "products": Suite("suites.products", "The race of `tulle bench` on the public matrices"),
    "gathers": Suite("suites.gathers", "16-bit features, embedding bags and TF-IDF", Pace(4)),
    "preparation": Suite("suites.preparation", "What a matrix costs beside its kernels", Pace(3)),
    "blocks": Suite("suites.variants", "X·Wᵀ with W in BSR, against CSR"),
    "widths": Suite("suites.variants", "Odd widths, against the next multiple of a vector"),
    "integers": Suite("suites.variants", "X·Wᵀ in 8-bit integers, against float32", Pace(4)),
    "tutorial": Suite("suites.variants", "The tutorial's schedule, against topi's"),
    "overheads": Suite("suites.overheads", "Compiling, calling and importing", Pace(9)),
    "deployment": Suite("suites.deployment", "What an exported module costs", Pace(200, 0.002)),
    "fusion": Suite("suites.fusion", "Expressions in jit, against NumPy and torch.compile"),
    "accuracy": Suite("suites.accuracy", "The errors and times of math functions"),
    "mlp": Suite("suites.mlp", "Epilogues and whole pruned networks, at batch 256"),
    "models": Suite("suites.models", "Whole pruned models, against PyTorch and ONNX Runtime"),
    "reuse": Suite("suites.reuse", "Repeated propagation, with reuse and without"),
    "solvers": Suite("suites.solvers", "CG and BiCGStab in float64", Pace(3)),
    "spmv64": Suite("suites.solvers", "Scientific matrices times a vector in float64"),
    "systems": Suite("suites.systems", "`linalg.solve` on finite-element problems", Pace(1, 0)),
    "subclass": Suite("suites.subclass", "tulle.scipy, alone and under scikit-learn", Pace(2)),
    "spgemm": Suite("suites.spgemm", "A·A in float32", Pace(3)),
    "tensors": Suite("suites.tensors", "Index notation on skewed tensors", Pace(3)),
    "algorithms": Suite("suites.algorithms", "Triangles, searches and similar rows", Pace(3)),
    "algebra": Suite("suites.linalg", "Element-wise algebra and conversions in float64"),
    "extended": Suite("suites.linalg", "An extended SpMV, against a plain one"),
    "convolution": Suite("suites.convolution", "ResNet-50's layers, pruned and dense", Pace(2)),
    "softmax": Suite("suites.layers", "Softmax and its gradient"),
    "padding": Suite("suites.layers", "Padding and its gradient"),
    "pooling": Suite("suites.layers", "Pooling and its gradient"),
    "lstm": Suite("suites.layers", "An LSTM layer, dense and pruned", Pace(5)),
    "sharing": Suite("suites.calls", "Calls of Tulle and of PyTorch in turn", Pace(15)),
    "gcn": Suite("suites.gcn", "The sparse forward and backward pass of a GCN layer", Pace(3)),
    "graphs": Suite("suites.graphs", "sddmm, attention and aggregation on graphs", Pace(3)),
    "geometric": Suite("suites.geometric", "PyTorch Geometric on whole graphs", Pace(2, 0.1)),
    "batches": Suite("suites.geometric", "PyTorch Geometric on mini-batches", Pace(2, 0)),
    "mpi": Suite("suites.mpi", "CG on two ranks, against one process of two threads"),
    "reading": Suite("suites.reading", "Reading Matrix Market files", Pace(3, 0)),
    "gpu_race": Suite("gpu.race", "Products on a GPU, against cuSPARSE and cuBLAS"),
    "gpu_operators": Suite("gpu.operators", "Float16 layers, attention and CG on a GPU", Pace(3)),
    "gpu_sweep": Suite("gpu.sweep", "The parameters of the GPU's schedules", Pace(3)),
}
