"""The priors that a formula can name, by the name of their call."""

from bayessurv.priors.base import CoefficientPrior
from bayessurv.priors.elastic_net import ElasticNet
from bayessurv.priors.flat import Flat
from bayessurv.priors.horseshoe import Horseshoe
from bayessurv.priors.lasso import Lasso
from bayessurv.priors.nmig import NMIG
from bayessurv.priors.normal import Normal
from bayessurv.priors.ridge import Ridge

PRIOR_CLASSES: dict[str, type[CoefficientPrior]] = {
    "flat": Flat,
    "normal": Normal,
    "ridge": Ridge,
    "lasso": Lasso,
    "enet": ElasticNet,
    "nmig": NMIG,
    "nigmix": NMIG,
    "horseshoe": Horseshoe,
}
