"""One line for each backend: its fitting function, which `bayessurv` exports.

The import also registers the backend's record tags, so that its saved fits can be read.
"""

from bayessurv.backends.aft_gg.fit import baftgg as baftgg
from bayessurv.backends.aft_pgm.fit import baftpgm as baftpgm
from bayessurv.backends.cox_fl.fit import bcoxfl as bcoxfl
from bayessurv.backends.cox_pl.fit import bcoxpl as bcoxpl
