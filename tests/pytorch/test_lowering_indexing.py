"""Indexing by tensors and masks, and how lean updates of a cache or a slice are."""

import pytest
import torch
from support.torch_programs import check, flags, floats, integers, tests_of

import litesmith

aten = torch.ops.aten


def reads(x, i):
    j = i[:, None]
    rows = torch.arange(x.shape[0])[:, None]
    positive = i.abs()
    spread = positive[None, :, None].expand(x.shape[0], -1, x.shape[2])
    return [
        *(x[i], x[:, i], x[:, j, i], x[j, :, i], x[rows, torch.arange(2)], x[i[:1].int(), [0, -1]]),
        *(aten._unsafe_index(x, [None, i]), x.index_select(-1, positive), x.take(j)),
        *(x.gather(1, spread), x.gather(0, spread[:2, :2, :3])),
    ]


def masked_reads(x, mask):
    return [
        *(x[mask], x[:, mask[0]], x[mask, -1], x.masked_select(mask[..., None]), mask.nonzero()),
        *(x.relu().argwhere(), *torch.where(mask), *mask.nonzero(as_tuple=True)),
        *(mask.nonzero_static(size=3), mask.nonzero_static(size=30, fill_value=-2)),
    ]


def writes(x, i):
    positive = i.abs()
    new = x[:, positive] + 1
    twice = torch.cat([positive, positive])
    both = x[:, twice] * torch.linspace(-1, 2, 6)[:, None]
    return [
        *(x.index_put([i], x[0, 0]), aten.index_put(x, [i[:, None], None, i], x[0, :, 0])),
        *(aten._unsafe_index_put(x, [None, twice], both, True), x.index_copy(1, positive, new)),
        *(x.index_add(1, twice, both, alpha=2), x.index_fill(-1, i, 7), x.put(i, x[0, 0, :3])),
        x.index_reduce(1, twice, both, "mean", include_self=False),
        x.index_reduce(1, twice, both, "amax"),
        x.put(twice, both[0, :, 0], True),
    ]


def scatters(x, i):
    new = x.flip(0) * 2
    distinct = (i[:1] + torch.arange(2)[:, None]) % 3
    return [
        *(x.scatter(0, distinct, new), x.scatter(1, i, 5), x.scatter_add(1, i, new)),
        *(x.scatter(1, i, 2, reduce="multiply"), (x > 0).scatter_add(0, i, new > 0)),
        x.scatter_add(0, i[:, :1].expand(-1, x.shape[1]), new),
        x.scatter(0, distinct[:, :1].expand(-1, x.shape[1]), new),
        *(x.scatter_reduce(1, i, new, name) for name in ("mean", "amin")),
        *(
            x.scatter_reduce(1, i, new, name, include_self=False)
            for name in ("sum", "prod", "mean", "amax", "amin")
        ),
    ]


def masked_writes(x, mask):
    return [
        *(x.index_put([mask], x[0, 0]), x.index_put([mask], x[mask] * 2)),
        *(x.index_put([mask], x[mask], True), aten.index_put(x, [None, mask[0]], x[:, :1])),
        x.masked_scatter(mask[..., None], -x),
    ]


INDICES = torch.tensor([1, -2, 0])
MASKED = (floats(3, 4, 2), flags(3, 4), {"other": (floats(4, 5, 2), flags(4, 5) & False)})
CASES = {
    "take_along_dim": (
        lambda x, i: [x.take_along_dim(i), x.take_along_dim(i[None, :, None], 1)],
        *(floats(4, 5, 6), INDICES.abs()),
    ),
    "index _unsafe_index index_select take gather": (
        *(reads, floats(4, 5, 6), INDICES),
        {"other": (floats(5, 6, 7), torch.tensor([-4, 3, 3, -1]))},
    ),
    "index masked_select nonzero argwhere where.default nonzero_numpy nonzero_static": (
        masked_reads,
        *MASKED,
    ),
    "index_put _unsafe_index_put index_copy index_add index_fill put index_reduce": (
        *(writes, floats(4, 5, 6), INDICES),
        {"other": (floats(5, 6, 7), torch.tensor([-4, 3, -1]))},
    ),
    "scatter scatter_add scatter_reduce": (
        *(scatters, floats(4, 5), integers(3, 4, low=0, high=3)),
        {"other": (floats(5, 6), integers(4, 5, low=0, high=3))},
    ),
    "scatter: of integers": (scatters, integers(4, 5), integers(3, 4, low=0, high=3)),
    "index_put masked_scatter": (masked_writes, *MASKED),
}
test_lowerings = tests_of(CASES)


def by_copy(cache, new, position):
    return cache.index_copy_(2, position, new)


def by_index(cache, new, position):
    cache[:, :, position] = new
    return cache


def by_slice(cache, new, position):
    start = position.item()
    torch._check(start >= 0)
    torch._check(start + new.shape[2] <= cache.shape[2])
    cache[:, :, start : start + new.shape[2]] = new
    return cache


def by_range(cache, new, position):
    return cache.index_copy_(2, torch.arange(new.shape[2]) + position, new)


def by_scatter(cache, new, position):
    return cache.scatter_(2, position[:, None].expand_as(new), new)


def in_a_layer(cache, new, position):
    cache[1, :, position] = new[0]
    return cache


@pytest.mark.parametrize(
    ("update", "length", "positions", "most"),
    [
        (by_copy, 1, (3, 7), 3),
        (by_index, 1, (3, -1), 3),
        (by_slice, 3, (0, 5), 8),
        (by_scatter, 1, (3, 7), 3),
        (by_range, 3, (0, 5), 3),
        (in_a_layer, 1, (3, -2), 6),
    ],
)
def test_a_cache_update_is_one_slice_update(update, length, positions, most):
    first, second = (
        (floats(2, 2, 8, 4), floats(2, 2, length, 4), torch.tensor([each])) for each in positions
    )
    operators = check(update, *first, other=second)
    assert operators.count("DYNAMIC_UPDATE_SLICE") == 1
    assert len(operators) <= most, operators


def test_a_run_of_indices_that_may_pass_from_the_end_to_the_start_is_no_block():
    def update(cache, new, position):
        return by_index(cache, new, torch.arange(3) + position)

    check(update, floats(1, 2, 8, 4), floats(1, 2, 3, 4), torch.tensor([-1]))


def test_a_slice_of_a_spectrum_can_be_written():
    def low_pass(x):
        spectrum = torch.fft.rfft(x)
        spectrum[:, 2:4] = 0
        return torch.fft.irfft(spectrum)

    check(low_pass, floats(2, 8))


def test_a_write_past_the_end_is_refused():
    with pytest.raises(litesmith.ConversionError, match="out of range"):
        check(lambda x: x.index_copy(0, torch.arange(3, 5), -x[:2]), floats(4))


def test_a_slice_that_turns_out_empty_changes_nothing():
    def clear(x, start):
        y = x.clone()
        y[:, start.item() :] = 0
        return y

    x = floats(2, 4)
    for start in (4, 9, -9, -1):
        check(clear, x, torch.tensor(start))


def test_assignments_to_slices_stay_small():
    def decode(x, grid):
        y = x * 2
        y[..., :2] = (y[..., :2] + grid) * 8
        y[..., 2:4] *= 3
        y[..., 4:].sigmoid_()
        return y

    grid = floats(4, 2)
    operators = check(decode, floats(2, 4, 7), grid, other=(floats(3, 4, 7), grid))
    assert len(operators) <= 9, operators
    assert "DYNAMIC_UPDATE_SLICE" not in operators
