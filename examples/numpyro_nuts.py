"""Samples the posterior of a linear regression with the No-U-Turn sampler."""

import jax
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()
random = np.random.default_rng(0)
x = random.standard_normal((1000, 3))
y = x @ [1.0, -2.0, 3.0] + 0.5 * random.standard_normal(1000)


def model():
    slopes = numpyro.sample("slopes", distributions.Normal(0, 5).expand([3]))
    noise = numpyro.sample("noise", distributions.HalfNormal(1))
    numpyro.sample("y", distributions.Normal(x @ slopes, noise), obs=y)


chain = MCMC(NUTS(model), num_warmup=500, num_samples=4000, progress_bar=False)
chain.run(jax.random.key(0))
for name, samples in chain.get_samples().items():
    print(f"mean of {name}:", *(f"{mean:.4f}" for mean in np.atleast_1d(samples.mean(0))))
