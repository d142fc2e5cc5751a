"""The Cox model with the full likelihood and a parametric or spline baseline hazard."""
