"""Trains a small convolutional network, with batch normalisation and dropout, to find the bright half of an image."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx


class Network(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.Conv(1, 8, (3, 3), use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.second = nnx.Conv(8, 16, (3, 3), strides=2, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.head = nnx.Linear(16 * 4 * 4, 2, rngs=rngs)

    def __call__(self, x):
        x = nnx.max_pool(nnx.relu(self.norm(self.first(x))), (2, 2), (2, 2))
        return self.head(self.dropout(nnx.gelu(self.second(x))).reshape(len(x), -1))


def batch(step):
    label_key, noise_key = jax.random.split(jax.random.key(step))
    labels = jax.random.randint(label_key, (32,), 0, 2)
    bright = jnp.arange(16) // 8 == labels[:, None]
    return 0.5 * bright[:, :, None, None] + jax.random.normal(noise_key, (32, 16, 16, 1)), labels


@nnx.jit
def train(model, optimizer, images, labels):
    loss = lambda model: optax.softmax_cross_entropy_with_integer_labels(model(images), labels).mean()
    value, grads = nnx.value_and_grad(loss)(model)
    optimizer.update(model, grads)
    return value


model = Network(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.sgd(0.01, momentum=0.9), wrt=nnx.Param)
for step in range(21):
    value = train(model, optimizer, *batch(step))
    if step % 5 == 0:
        print(f"step {step}: loss {value:.5f}")
