"""Each equation on numbers small enough to check on paper."""

import math

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from pytest import approx

from dgs_core.surrogates.acquisition import Draws, acquisition, make_draws, sample_latents
from dgs_core.surrogates.device import floats, indices
from dgs_core.surrogates.representation import (
    drift_loss,
    embedding_statistics,
    project,
    standardise,
)
from dgs_core.surrogates.settings import SurrogateSettings
from dgs_core.surrogates.targets import make_targets
from dgs_core.surrogates.transition import (
    Gaussian,
    parent_distribution,
    predict_child,
    start_transition,
    transition_loss,
)
from dgs_core.surrogates.utility import draw_blocks, features, head_loss, predict
from dgs_core.surrogates.weights import Checkpoint

SETTINGS = SurrogateSettings(latent_size=2, hidden_size=1, heads=2, operator_size=1)
NAN = np.nan


def flat(tensor):
    return tensor.flatten().tolist()


def standardised(scores, settings=SETTINGS):
    targets = make_targets(np.array(scores, dtype=float), settings)
    return (targets.filled - targets.centre) / targets.scale


def test_eq_3_adds_a_scaled_residual_to_the_projection_and_normalises():
    weights = {
        "skip": floats([[3, 0], [0, 1]]),
        "residual_in": floats([[1, -5], [1, 0]]),
        "residual_bias": floats([1, 1]),
        "residual_out": floats([[0, 5], [7, 7]]),
    }
    # We = (3, 2); hidden = relu(4, -4); R = (0, 20); the sum is (3, 4).
    assert flat(project(weights, floats([[1, 2]]), 0.1)) == approx([0.6, 0.8])


def test_embeddings_are_centred_and_scaled_and_an_unseen_feature_stays_small():
    statistics = embedding_statistics(np.array([[98, 5], [102, 5]], dtype=np.float32))
    # The variances are 4 and 0, and their mean is 2.
    inputs = standardise(np.array([[102, 6]], dtype=np.float32), statistics)
    assert flat(inputs) == approx([2 / 6**0.5, 1 / 2**0.5])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, [0.6, 0.8, 0, -2, 0, -1.6, 0.6, 2.8, -0.8]),
        ({"interaction": False}, [0.6, 0.8, 0, -2, -0.8]),
        ({"instance_conditioning": False}, [0.6, 0.8]),
    ],
)
def test_eq_4_lists_the_interaction_features(change, expected):
    found = features(floats([0.6, 0.8]), floats([0, -2]), replace(SETTINGS, **change))
    assert flat(found) == approx(expected)


def test_eq_5_gives_each_head_its_own_network():
    heads = {
        "head_in": floats([[[1], [1]], [[1], [-1]]]),
        "head_in_bias": floats([[[1]], [[0]]]),
        "head_out": floats([[[2]], [[3]]]),
        "head_out_bias": floats([[[0.5]], [[-1]]]),
    }
    assert predict(heads, floats([[[1, 2], [3, 1]]])).tolist() == [[8.5, 10.5], [-1, 5]]


def test_eq_6_puts_an_invalid_program_four_deviations_down_and_standardises_the_whole_table():
    # Means 2 and 12, deviations 1 and 2.
    filled = np.array([[1, 10], [3, 14], [-2, 4]])
    expected = (filled - 5) / math.sqrt(176 / 6)
    assert standardised([[1, 10], [3, 14], [NAN, NAN]]) == approx(expected)


def test_targets_can_be_standardised_within_each_instance():
    found = standardised([[1, 100], [3, 500]], replace(SETTINGS, target_scaling="instance"))
    assert found == approx(np.array([[-1, -1], [1, 1]]))


def test_without_instance_conditioning_the_target_is_the_mean_score():
    settings = replace(SETTINGS, instance_conditioning=False)
    targets = make_targets(np.array([[0, 2], [1, 5], [NAN, NAN]]), settings)
    assert (targets.filled * targets.unit).tolist() == [[1], [3], [-2]]


@pytest.mark.parametrize("score", [0, 0.1, -7, 1e-200, 1e300])
def test_an_invalid_program_ranks_last_even_when_all_valid_scores_are_equal(score):
    found = standardised([[score], [score], [score], [NAN]])
    assert found[:, 0] == approx([3**-0.5] * 3 + [-(3**0.5)])


def test_eq_7_to_9_pair_programs_within_an_instance_and_leave_out_ties():
    predicted = floats([[[1, 0, 2], [0, 0, 0]]])
    targets = floats([[[1, 0, 0], [5, 5, 5]]])
    mse = (4 + 3 * 25) / 6
    # The first program beats the other two on the first instance, by a predicted 1 and -1.
    rank = (math.log(1 + math.exp(-1)) + math.log(1 + math.exp(1))) / 2
    assert head_loss(predicted, targets, targets, 0).item() == approx(mse)
    assert head_loss(predicted, targets, targets, 2).item() == approx(mse + 2 * rank)


def test_eq_12_is_per_head_and_its_rank_term_is_zero_without_a_pair():
    targets = floats([[[1, 1]], [[1, 0]]])
    loss = head_loss(floats([[[0, 0]], [[0, 0]]]), targets, targets, 1)
    assert loss.item() == approx(1 + 0.5 + math.log(2))


def test_a_huge_outlier_leaves_the_other_programs_their_rank_pairs():
    targets = make_targets(np.array([[1.0], [2.0], [-1e300]]), SETTINGS)
    blocks = draw_blocks(np.random.default_rng(0), targets, 1, 1, SETTINGS)
    assert len(set(flat(blocks.order))) == 3


def test_eq_10_is_the_mean_squared_move_of_the_latents():
    assert drift_loss(floats([[1, 0], [0, 1]]), floats([[0, 1], [0, 1]])).item() == 1


def test_each_head_draws_its_own_bootstrap_of_programs_and_a_lone_head_draws_none():
    targets = make_targets(np.arange(90.0).reshape(30, 3), SETTINGS)
    rng = np.random.default_rng(0)
    first, second = draw_blocks(rng, targets, 2, 1, SETTINGS).rows[0]
    assert len(first) == 30 > len(set(first))
    assert set(first) != set(second)
    assert sorted(draw_blocks(rng, targets, 1, 1, SETTINGS).rows[0, 0]) == list(range(30))


def test_eq_14_and_15_take_any_number_of_parents():
    parents = floats([[[1, 0], [0, 1], [-1, 0]]] * 3)
    found = parent_distribution(parents, floats([[1, 0, 0], [1, 1, 0], [1, 1, 1]]), 0.01)
    assert flat(found.mean) == approx([1, 0, 0.5, 0.5, 0, 1 / 3])
    variances = np.array([0, 0, 1 / 4, 1 / 4, 2 / 3, 2 / 9])
    assert flat(found.log_variance.exp()) == approx(variances + 0.01)


def test_eq_16_steps_from_the_parents_then_normalises_and_clips():
    weights = start_transition(np.random.default_rng(0), 2, SETTINGS) | {
        "operators": floats([[0], [1]]),
        "in": floats([[0], [0], [0], [0], [1]]),
        "out": floats([[0, 6.4, 20, -20, 0]]),
    }
    parents = Gaussian(floats([[0.3, 0]] * 2), floats([[-5, -6]] * 2))
    child = predict_child(weights, parents, indices([0, 1]), SETTINGS)
    # The second operator shifts the mean by (0, 6.4) / 16, to (0.3, 0.4).
    assert flat(child.mean) == approx([1, 0, 0.6, 0.8])
    assert child.log_variance.tolist() == [[-5, -6], [0, -9]]
    # A gate of -1/2 takes the log-variance half way to that of the base variance.
    gated = weights | {"out_bias": floats([0, 0, 0, 0, -0.5])}
    halfway = predict_child(gated, parents, indices([0, 0]), SETTINGS).log_variance[0]
    assert flat(halfway) == approx([(-5 + math.log(1e-3)) / 2, (-6 + math.log(1e-3)) / 2])
    unlearned = replace(SETTINGS, transition_prediction=False)
    child = predict_child(weights, parents, indices([0, 1]), unlearned)
    assert all(map(torch.equal, child, parents))


def test_eq_17_is_the_gaussian_likelihood_without_its_constant():
    child = Gaussian(floats([[0, 0], [1, 1]]), floats([[4, 1], [1, 1]]).log())
    loss = transition_loss(child, floats([[2, 1], [1, 4]]))
    assert loss.item() == approx((math.log(4) + 1 + 1 + 9) / 4)


def test_sampled_latents_lie_on_the_unit_sphere():
    child = Gaussian(floats([[1, 0]]), floats([[4, 16]]).log())
    assert flat(sample_latents(child, floats([[1, 1], [0, 0]]))) == approx([0.6, 0.8, 1, 0])


@pytest.mark.parametrize("screening", [True, False])
def test_eq_19_adds_utility_disagreement_and_transition_uncertainty(screening):
    # The heads are 1 and 3 times (z0 + q0): their mean is twice that, their deviation once.
    first_coordinates = [[1], [0], [1], [0], [0], [0], [0], [0], [0]]
    heads = {
        "head_in": floats([first_coordinates] * 2),
        "head_in_bias": floats([[[0]], [[0]]]),
        "head_out": floats([[[1]], [[3]]]),
        "head_out_bias": floats([[[0]], [[0]]]),
    }
    statistics = {
        "centre": np.array([10.0, 20.0]),
        "scale": np.array([1.0, 2.0]),
        "unit": np.array([2.0]),
        "instance_count": np.array([2]),
    }
    # The two draws are (0.6, 0.8) and (1, 0), so z0 + q0 averages 1.8 and 2.8 on the instances.
    child = Gaussian(floats([[1, 0]]), floats([[4, 16]]).log())
    draws = Draws(np.array([[1.0, 1], [0, 0]]), np.array([[0, 1], [1, 0]]))
    settings = replace(SETTINGS, screening=screening, beta=0.5)
    found = acquisition(
        child, floats([[1, 0], [2, 0]]), Checkpoint(heads, statistics), draws, settings
    )
    assert found.utility == approx([2 * 4.6])
    assert found.utility_bonus == approx([0.5 * 4.6])
    assert found.transition_bonus == approx([0.5 * 0.1 * 2 * 20**0.5])
    assert found.total == approx([11.5 + 0.1 * 20**0.5])
    assert found.predicted_score == approx([2 * (10 + 3.6 + 20 + 2 * 5.6) / 2])


@pytest.mark.parametrize("instances", [1, 5, 64, 1000])
def test_every_draw_meets_every_instance_once(instances):
    schedule = make_draws(0, instances, SETTINGS).schedule
    assert (np.sort(schedule, axis=1) == np.arange(instances)).all()
    assert len(set(schedule[:, 0])) == min(instances, SETTINGS.draws)
