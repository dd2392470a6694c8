import os
import subprocess
import sys

import pytest

_JOB = """
import sys
from foreframe.utils import cores
cores.usable_cores = lambda: 8
import tensorflow as tf
from foreframe.models import backends
tf.config.threading.set_intra_op_parallelism_threads(int(sys.argv[1]))
backends.start("tensorflow")
print(tf.config.threading.get_intra_op_parallelism_threads())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chosen", "variable", "expected"), [(0, {}, 4), (3, {}, 3), (0, {"TF_NUM_INTRAOP_THREADS": "3"}, 0)]
)
def test_an_operation_gets_half_of_the_cores_unless_the_user_has_chosen(chosen, variable, expected):
    others = {name: value for name, value in os.environ.items() if name != "TF_NUM_INTRAOP_THREADS"}
    command = [sys.executable, "-c", _JOB, str(chosen)]
    assert int(subprocess.run(command, env=others | variable, capture_output=True, check=True).stdout) == expected
