"""The settings of networks, objectives and optimisers."""

import dataclasses
import math
import re
from typing import NamedTuple

from foreframe.models import BASELINES, CRITICS, GENERATORS, OBJECTIVES, stored_models
from foreframe.utils.errors import UserError
from foreframe.utils.options import Options, option

IMPORT_PATH = r"[\w.]+:[\w.<>]+"  # package.module:Class
_TERM = re.compile(
    rf"(?:(?P<weight>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)\*)?(?P<name>{IMPORT_PATH}|\w+)(?:\+(?=.)|$)",
    re.IGNORECASE,
)
_OWN_MODEL = "net.keras, module:function or module:Class"
_COT = {"objective": ["cot"]}
_PATCH_ENERGY = {"objective": ["patch_energy"]}
_GRAPH = {"model": ["graph"]}
_FED_BACK = {"model": ["stable_lstm", "series_lstm", "patch_lstm", "convlstm_unet"]}
_SMOOTHED = {"kernel": ["1d", "2d", "3d"]}
_SMOOTHED_IN_TIME = {"kernel": ["1d", "3d"]}
_SMOOTHED_IN_SPACE = {"kernel": ["2d", "3d"]}


class Term(NamedTuple):
    """One part of the sum that --objective holds."""

    name: str
    weight: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """Networks"""

    model: str = option("latent_flow", f"The generator: {', '.join(GENERATORS)}, or your own as {_OWN_MODEL}.")
    g_filter_size: int = option(8, "Generator width: channel counts are multiples of it.", low=1, high=128)
    z_channels: int = option(8, "Channels of the noise that each frame is drawn with.", low=1, high=1024)
    objects: int = option(2, "How many objects to follow.", low=1, high=16, needs={"model": ["sprites"]})
    radius: float | None = option(
        None, "The distance within which particles interact; unset, measured.", above=0, needs=_GRAPH
    )
    neighbours: int = option(10, "The most neighbours of one particle.", low=1, high=128, needs=_GRAPH)
    teacher_forcing: bool = option(False, "Train on real frames, not on the generator's own.", needs=_FED_BACK)
    sampling_steps: int = option(
        50_000,
        "Scheduled sampling: steps over which the chance of being fed a true frame falls from 1 to 0.",
        low=1,
        needs={"model": ["convlstm", "predrnn"]},
    )
    critic: str = option("small", "The two critics; conv_lstm is the published one.", choices=CRITICS, needs=_COT)
    d_filter_size: int = option(8, "Critic width.", low=1, high=128, needs=_COT)
    d_state_size: int = option(8, "Outputs of a critic for each frame (J).", low=1, high=1024, needs=_COT)
    precision: str = option(
        "float32", "Floating-point precision of the networks.", choices=("float32", "mixed_bfloat16", "mixed_float16")
    )
    recompute: bool = option(False, "Save memory by computing each layer again for its gradient.", free=True)
    xla: bool | None = option(
        None,
        "Have TensorFlow compile the whole step, as JAX does. Unset, for the general models on one GPU.",
        free=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        own = re.fullmatch(IMPORT_PATH, self.model) or stored_models.is_stored(self.model)
        if self.model not in GENERATORS and not own:
            raise UserError(f"--model must be one of {', '.join(GENERATORS)}, or {_OWN_MODEL}, got {self.model!r}.")
        # Layer normalisation over a single channel would make the others a constant.
        if self.g_filter_size < 2 and self.model not in BASELINES:
            raise UserError(f"--g_filter_size must be at least 2, except for {', '.join(BASELINES)}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LossOptions(Options):
    """Objective and smoothing"""

    objective: str = option(
        "patch_energy",
        f"One of {', '.join(OBJECTIVES)}, your own as package.module:Class, or a sum such as mse+0.1*mae.",
    )
    curriculum_steps: int = option(
        500, "Steps over which the scored lead times grow to the whole horizon.", low=1, needs=_PATCH_ENERGY
    )
    scored_leads: int = option(
        2, "Frames of each sample that are drawn and scored.", low=1, high=64, needs=_PATCH_ENERGY
    )
    lead_bias: float = option(
        1.3, "How much short lead times are favoured; 1 is not at all.", low=1, high=10, needs=_PATCH_ENERGY
    )
    calm_weight: float = option(
        0.0,
        "Weighs clips by their context's motion to minus this power, lest fast ones dominate a mixed data set.",
        low=0,
        high=1,
        needs=_PATCH_ENERGY,
    )
    track_weight: float = option(
        0.0,
        "Weight of a loss against points that are tracked through the true future. Fine-tuning sets it to 1.",
        low=0,
        needs=_PATCH_ENERGY | {"model": ["tracks"]},
    )
    energy_samples: int = option(2, "Futures drawn for each context.", low=2, high=16, needs={"objective": ["energy"]})
    input_noise: float = option(
        0.03,
        "Noise on the input velocities, in units of the typical acceleration.",
        low=0,
        needs={"objective": ["acceleration"]},
    )
    cot_weight: float = option(1.0, "Weight of cot in the generator's loss.", above=0, needs=_COT)
    sinkhorn_eps: float = option(0.8, "Entropic regularisation (epsilon).", above=0, needs=_COT)
    sinkhorn_l: int = option(100, "Sinkhorn iterations (L).", low=1, high=10_000, needs=_COT)
    scaling_coef: float = option(15.0, "Costs and the penalty are divided by this.", above=0, needs=_COT)
    reg_penalty: float = option(1.0, "Weight of the martingale penalty (lambda).", low=0, needs=_COT)
    mixed_sinkhorn: bool = option(False, "Use the mixed divergence, which reads two batches a step.", needs=_COT)
    bi_causal: bool = option(False, "Use the bi-causal cost.", needs=_COT)
    shared_pass: bool = option(False, "Critics and generator learn from one generator pass: faster.", needs=_COT)
    kernel: str = option("none", "Smooth time, space or both.", choices=("none", "1d", "2d", "3d"))
    past_only: bool = option(False, "Smooth time with earlier frames alone.", needs=_SMOOTHED_IN_TIME)
    init_sigma: float = option(5.0, "Width of the smoothing at the start; 0 is no blur.", low=0, needs=_SMOOTHED)
    sigma_decay_rate: float = option(
        0.975, "Sigma's factor per period; 1 keeps it fixed.", above=0, high=1, needs=_SMOOTHED
    )
    sigma_decay_steps: int = option(500, "Steps in sigma's period.", low=1, needs=_SMOOTHED)
    temporal_radius: int = option(
        3, "Frames to each side that smoothing reaches.", low=0, high=64, needs=_SMOOTHED_IN_TIME
    )
    spatial_radius: int = option(
        3, "Pixels to each side that smoothing reaches.", low=0, high=64, needs=_SMOOTHED_IN_SPACE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        known = all(name in OBJECTIVES or ":" in name for name in self.terms)
        positive = all(0 < term.weight < math.inf for term in self.weighted_terms)
        if not (self.terms and known and positive) or len(set(self.terms)) < len(self.terms):
            raise UserError(
                f"--objective must be one of {', '.join(OBJECTIVES)} or package.module:Class, or different ones joined "
                f"by +, each with a positive weight if you like (mse+0.1*mae), got {self.objective!r}."
            )

    @property
    def weighted_terms(self) -> list[Term]:
        """The parts of the objective, or none if it is not a well-formed sum."""
        text = self.objective.replace(" ", "")
        matches = list(_TERM.finditer(text))
        if "".join(match[0] for match in matches) != text:
            return []
        return [Term(match["name"], float(match["weight"] or 1)) for match in matches]

    @property
    def terms(self) -> list[str]:
        """The names of the objective's parts."""
        return [term.name for term in self.weighted_terms]

    @property
    def batches(self) -> int:
        """Independent batches that one step reads."""
        return 2 if self.mixed_sinkhorn and "cot" in self.terms else 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerOptions(Options):
    """Optimiser (one for the generator, one for the critics)"""

    muon: bool = option(True, "Update hidden kernels by Muon, and only the other weights by Adam.")
    lr: float = option(2e-3, "Learning rate after warm-up.", above=0)
    adam_lr_factor: float = option(
        1.0,
        "Multiplies the learning rate of the weights that Adam updates, and not of those that Muon does.",
        above=0,
        high=10,
    )
    warmup: int = option(50, "Steps over which the learning rate rises from 0.", low=0)
    warmup_power: float = option(1.0, "Exponent of the warm-up; 1 is linear.", above=0)
    lr_decay_rate: float = option(0.02, "The learning rate's factor per period.", above=0, high=1)
    lr_decay_steps: int = option(
        3000, "Steps in the learning rate's period. It may change when --steps is raised.", low=1
    )
    lr_staircase: bool = option(False, "Lower the rate once a period, not continuously.")
    lr_cosine: bool = option(True, "Cosine decay over one period, and then a constant rate.")
    beta_1: float = option(0.9, "Adam's decay of the mean gradient.", low=0, high=0.9999)
    beta_2: float = option(0.99, "Adam's decay of the squared gradient.", low=0, high=0.99999)
    weight_decay: float = option(0.0, "Decoupled weight decay of the kernels that Muon updates.", low=0, high=10)
    clip_norm: float = option(
        1.0, "Largest gradient norm, for the generator and for the critics; 0 is no limit.", low=0
    )

    @property
    def falls_once(self) -> bool:
        """Whether learning is all but over after one period, so that the period should last as long as the run."""
        return self.lr_cosine or self.lr_decay_rate <= 0.1
