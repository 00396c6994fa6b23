import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from engine.data.matrices import transition_matrix

pytestmark = pytest.mark.filterwarnings("error")

WEATHER = np.array([[0.9, 0.1], [0.4, 0.6]])
JUST_SHORT = [[0.5, 0.49999, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]]


def csr(P):
    return transition_matrix(P)[0]


def test_sparse_input_is_made_canonical_and_left_alone():
    data, indices = [0.25, 0.5, 0.25, 0.0, 1.0], [1, 0, 1, 0, 1]
    source = sparse.csr_array((data, np.int64(indices), np.int64([0, 3, 5])), shape=(2, 2))
    matrix = csr(source)
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([0.5, 0.5, 1], [0, 1, 1])
    assert (matrix.dtype, matrix.indices.dtype) == (np.float64, np.int32)
    assert (source.data.tolist(), source.indices.tolist()) == (data, indices)


def test_sparse_input_is_never_densified():
    assert csr(sparse.eye_array(300_000)).nnz == 300_000


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_float_noise_is_removed_silently_and_once(dtype):
    matrix = csr(np.full((10, 10), 0.1, dtype=dtype))
    np.testing.assert_allclose(matrix.data, 0.1, rtol=1e-15)
    assert np.array_equal(csr(matrix).data, matrix.data)


def test_remainder_just_below_zero_is_zero():
    assert csr([[0.9, 0.1, 1 - 0.9 - 0.1]] * 3).nnz == 6


@pytest.mark.parametrize(
    "P",
    [
        np.full((3, 3), 0.333),
        np.full((6, 6), 0.17),
        JUST_SHORT,
        np.float32(JUST_SHORT),
        [[0.911, 0.0892, 7.62e-05]] * 3,
    ],
)
def test_printed_rounding_is_rescaled_with_one_notice(P):
    with pytest.warns(UserWarning, match="rescaled") as notices:
        matrix = csr(P)
    assert len(notices) == 1
    expected = np.float64(P) / np.float64(P).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(matrix.toarray(), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("P", "message"),
    [
        ([[0.5, 0.4], [0.5, 0.5]], "row 0 .* sums to 0.9,"),
        ([[0.5, 0.5], [0.7, 0.7]], "row 1 .* sums to 1.4,"),
        ([[0.5, 0.4951], [0.3, 0.7]], "sums to 0.9951"),
        ([[1, 0.5], [0, 0.5]], "columns sum to 1"),
        ([[0.5, 0.51], [0.5, 0.49]], "columns sum to 1"),
        ([[0.5, 0.5], [0, 0]], "diagonal"),
        ([[1, 0], [np.nan, 1]], "NaN in row 1, column 0"),
        ([[1, 0], [np.inf, 1]], "inf in row 1, column 0"),
        ([[1.5, -0.5], [0, 1]], "-0.5 in row 0, column 1"),
        ([[0.5, 0.5]], "square"),
        ([[1], [0.5, 0.5]], "one length"),
        ([], "empty"),
        ([[1j]], "real numbers"),
        (pd.DataFrame(WEATHER, ["a", "b"], ["a", "c"]), "row 'b' has no column"),
        (pd.DataFrame(WEATHER, [0, 1], [1, 2]), "column 2 has no row"),
        (pd.DataFrame(WEATHER, ["a", "a"], ["a", "b"]), "'a' appears 2 times"),
        (pd.DataFrame([[1, None], [0, 1]], dtype="Float64"), "NaN in row 0, column 1"),
    ],
)
def test_bad_matrices_are_refused(P, message):
    with pytest.raises(ValueError, match=message):
        transition_matrix(P)


@pytest.mark.parametrize(
    ("P", "labels", "message"),
    [
        (WEATHER, ["a"], "1 labels"),
        (WEATHER, ["a", "a"], "distinct"),
        (WEATHER, [[0], [1]], "tuples"),
        (pd.DataFrame(WEATHER, ["a", "b"], ["a", "b"]), ["b", "a"], "own labels"),
    ],
)
def test_bad_labels_are_refused(P, labels, message):
    with pytest.raises(ValueError, match=message):
        transition_matrix(P, labels)


@pytest.mark.parametrize(
    ("frame", "labels"),
    [
        (pd.DataFrame(WEATHER[:, ::-1], ["d", "D"], ["D", "d"]), ("d", "D")),
        (pd.DataFrame(WEATHER[:, ::-1], [1, 2], ["2", "1"]), (1, 2)),
        (pd.DataFrame(WEATHER, columns=["a", "b"]), ("a", "b")),
        (pd.DataFrame(WEATHER), None),
        (pd.DataFrame.sparse.from_spmatrix(sparse.csr_array(WEATHER)), None),
    ],
)
def test_data_frame_columns_are_matched_to_rows(frame, labels):
    matrix, found = transition_matrix(frame)
    assert found == labels
    assert np.array_equal(matrix.toarray(), WEATHER)
