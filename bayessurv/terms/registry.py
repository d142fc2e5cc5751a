"""The smooth and random terms that a formula can name, by the name of their call."""

from bayessurv.priors.registry import PRIOR_CLASSES
from bayessurv.terms import curve, markov_random_field, random_effect, tensor_product, time_varying
from bayessurv.terms.smooth_call import SmoothDeclaration

SMOOTH_DECLARATIONS: dict[str, SmoothDeclaration] = {
    "ps": curve.P_SPLINE,
    "rw": curve.RANDOM_WALK,
    "te": tensor_product.TENSOR_PRODUCT,
    "tv": time_varying.TIME_VARYING,
    "mrf": markov_random_field.MARKOV_RANDOM_FIELD,
    "random": random_effect.RANDOM_EFFECT,
}


def get_special_names() -> tuple[str, ...]:
    """Return the names of the calls that are valid only as whole terms of a formula."""
    return (*PRIOR_CLASSES, *SMOOTH_DECLARATIONS, "strata", "offset")
