"""Settings of the surrogates. Importing them loads neither torch nor NumPy."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Weight = Annotated[float, Meta(ge=0, le=1e6)]
Steps = Annotated[int, Meta(ge=1, le=100_000)]


class SurrogateSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The paper publishes none of these values. docs/method.md explains them."""

    # Size of a program's latent and of an instance's embedding (d_z).
    latent_size: Annotated[int, Meta(ge=2, le=1024)] = 32
    # Size of an operator's embedding (d_o).
    operator_size: Annotated[int, Meta(ge=1, le=256)] = 8
    # Width of the hidden layer of every network.
    hidden_size: Annotated[int, Meta(ge=1, le=1024)] = 64
    # Utility heads (H). A single head trains on the whole archive, with no bootstrap.
    heads: Annotated[int, Meta(ge=1, le=64)] = 5
    # Weight of the residual network in the representation (rho).
    residual_scale: Annotated[float, Meta(ge=0, le=100)] = 0.1
    # Whether the heads see z * q and |z - q|.
    interaction: bool = True
    # Whether the heads predict a score for each instance, or the mean score from z alone.
    instance_conditioning: bool = True
    # Whether the child's distribution is learned, or taken to be its parents'.
    transition_prediction: bool = True

    # Whether targets are standardised over the whole table or within each instance.
    target_scaling: Literal["table", "instance"] = "table"
    # How many deviations below the valid programs' mean an invalid program is placed.
    invalid_penalty: Annotated[float, Meta(ge=0, le=100)] = 4.0
    # Weight of the rank loss (lambda_r).
    rank_weight: Weight = 1.0
    # Weight of the drift loss (lambda_d).
    drift_weight: Weight = 0.1
    # Variance added to that of the parents' latents (epsilon).
    base_variance: Annotated[float, Meta(ge=1e-8, le=1)] = 1e-3
    # Lower clip of the child's log-variance.
    min_log_variance: Annotated[float, Meta(ge=-20, le=-2)] = -9.0
    # Upper clip of the child's log-variance.
    max_log_variance: Annotated[float, Meta(ge=-2, le=5)] = 0.0

    # AdamW's mean rate in an update; it falls linearly from twice this to zero.
    learning_rate: Annotated[float, Meta(gt=0, le=0.1)] = 3e-3
    # AdamW's weight decay.
    weight_decay: Annotated[float, Meta(ge=0, le=1)] = 0.5
    # Mini-batch steps for the representation, and then for the heads, in a full update.
    full_steps: Steps = 24
    # Mini-batch steps for the transition network after the representation has moved.
    refit_steps: Steps = 50
    # Mini-batch steps for the heads, and for the transition network, in a fast update.
    fast_steps: Steps = 2
    # Programs, or transitions, in a mini-batch.
    batch_programs: Annotated[int, Meta(ge=2, le=256)] = 32
    # Instances in a mini-batch.
    batch_instances: Annotated[int, Meta(ge=1, le=256)] = 2

    # Strength of both exploration bonuses (beta_u).
    beta: Weight = 2.0
    # Weight of the transition's uncertainty within the bonus (lambda_tau).
    transition_weight: Weight = 0.1
    # Child latents drawn for each action (M_MC).
    draws: Annotated[int, Meta(ge=1, le=1024)] = 16
    # Whether weak actions are dropped after a few instances, or all are scored on every one.
    screening: bool = True


# A change to one of these makes earlier checkpoints unusable.
SHAPE_SETTINGS = (
    "latent_size",
    "operator_size",
    "hidden_size",
    "heads",
    "interaction",
    "instance_conditioning",
)
