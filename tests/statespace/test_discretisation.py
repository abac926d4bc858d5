import mpmath
import numpy as np
import pytest
from statespace.oracles import assert_close, van_loan

import priorly as pr


def exact(A, L, B, gap):
    n, k = B.shape
    with mpmath.workdps(100 + int(np.abs(np.linalg.eigvals(A).real).max() * gap)):
        noise = mpmath.matrix(L.tolist()) * mpmath.matrix(L.T.tolist())
        joint = mpmath.matrix(np.block([[-A, np.zeros((n, n))], [np.zeros((n, n)), A.T]]).tolist())
        joint[:n, n:] = noise
        blocks = mpmath.expm(joint * gap)
        pushed = mpmath.expm(mpmath.matrix(np.block([[A, B], [np.zeros((k, n + k))]]).tolist()) * gap)
        parts = blocks[n:, n:].T, blocks[n:, n:].T * blocks[:n, n:], pushed[:n, n:]
        return [np.array(part.tolist(), float) for part in parts]


@pytest.mark.parametrize("gap", [0.0, 1e-9, 0.3, 1e6])
def test_kinematic_matrices_are_the_textbook_ones(gap):
    F, Q, B = pr.Motion(2, "acceleration", process_density=[[2, 1], [1, 3]]).discretised(gap)
    powers = gap ** np.array([[5, 4, 3], [4, 3, 2], [3, 2, 1]]) / [[20, 8, 6], [8, 3, 2], [6, 2, 1]]
    np.testing.assert_allclose(Q, np.kron(powers, [[2, 1], [1, 3]]), rtol=1e-13)
    np.testing.assert_allclose(F, np.kron([[1, gap, gap**2 / 2], [0, 1, gap], [0, 0, 1]], np.eye(2)))
    np.testing.assert_allclose(B, np.kron([[gap**3 / 6], [gap**2 / 2], [gap]], np.eye(2)))


@pytest.mark.parametrize("gap", [1e-7, 0.02, 1.7])
@pytest.mark.parametrize(
    "A",
    [
        [[0, 1], [-1e4, -0.3]],  # an oscillator, in units that make A lopsided
        [[0, 1, 0], [0, 0, 1], [0, 0, -2]],  # Singer's model
        [[-100, 1], [0, -1e-3]],  # stiff
        [[2, 1], [0, 2]],  # growing, and not diagonalisable
        np.eye(5, k=1) - 0.5 * np.eye(5),  # a long chain, whose first entries are tiny
    ],
)
def test_any_linear_model_against_many_digits(A, gap):
    A = np.array(A, float)
    L = np.eye(len(A))[:, -1:]
    F, Q, B = pr.Motion(A=A, L=L, B=L, process_density=1).discretised(gap)
    exact_F, exact_Q, exact_B = exact(A, L, L, gap)
    sd = np.sqrt(exact_Q.diagonal())
    assert np.abs((Q - exact_Q) / sd / sd[:, None]).max() < 1e-12
    np.testing.assert_allclose(F, exact_F, rtol=1e-10, atol=1e-60)
    np.testing.assert_allclose(B, exact_B, rtol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_random_models_against_van_loan(seed):
    rng = np.random.default_rng(seed)
    n, noises, controls = rng.integers(1, 8, 3)
    A, L, B = rng.normal(size=(n, n)), rng.normal(size=(n, noises)), rng.normal(size=(n, controls))
    root, gap = rng.normal(size=(noises, 2)), rng.uniform(0, 1.5)
    found = pr.Motion(A=A, L=L, B=B, process_density=root @ root.T).discretised(gap)
    for mine, theirs in zip(found, van_loan(A, L @ root @ root.T @ L.T, B, gap), strict=True):
        assert_close(mine, theirs)


def test_a_stable_model_forgets_over_any_gap():
    F, Q, B = pr.Motion(A=-2.0, B=1.0, process_density=3.0).discretised(1e300)
    assert_close([F.item(), Q.item(), B.item()], [0, 3 / 4, 1 / 2], 1e-14)
