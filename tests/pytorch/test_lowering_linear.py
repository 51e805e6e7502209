"""Dense layers."""

import torch.nn.functional as F
from support.torch_programs import floats, tests_of

CASES = {
    "linear add mul reshape": (
        lambda x, w, b: [F.linear(x, w, b) * 2 + 1, x.reshape(x.shape[0] * 2, 2)],
        *(floats(3, 4), floats(5, 4), floats(5)),
        {"other": (floats(6, 4), floats(5, 4), floats(5))},
    ),
}
test_lowerings = tests_of(CASES)
