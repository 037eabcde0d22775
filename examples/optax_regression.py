"""Fits a logistic regression with AdamW, and polishes it with L-BFGS."""

import jax
import jax.numpy as jnp
import optax

feature_key, label_key = jax.random.split(jax.random.key(0))
features = jax.random.normal(feature_key, (2000, 20))
labels = jax.random.bernoulli(label_key, jax.nn.sigmoid(features @ jnp.linspace(-1, 1, 20)))


def loss(weights):
    return optax.sigmoid_binary_cross_entropy(features @ weights, labels).mean()


def fit(optimizer, weights, steps):
    @jax.jit
    def step(weights, state):
        value, grad = jax.value_and_grad(loss)(weights)
        updates, state = optimizer.update(grad, state, weights, value=value, grad=grad, value_fn=loss)
        return optax.apply_updates(weights, updates), state

    state = optimizer.init(weights)
    for _ in range(steps):
        weights, state = step(weights, state)
    return weights


adamw = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(0.03, 50)))
weights = fit(adamw, jnp.zeros(20), 50)
print(f"loss after AdamW: {loss(weights):.6f}")
weights = fit(optax.lbfgs(), weights, 15)
print(f"loss after L-BFGS: {loss(weights):.6f}")
print(f"norm of the weights: {jnp.linalg.norm(weights):.4f}")
