"""The sandwich covariance of a robust fit: tempering before sampling, and a linear map after."""
