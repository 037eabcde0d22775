"""Trains a recurrent layer and an attention layer to predict the next token of a counting sequence."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

TOKENS, WIDTH, LENGTH = 11, 32, 16


class Model(eqx.Module):
    embed: eqx.nn.Embedding
    cell: eqx.nn.GRUCell
    attention: eqx.nn.MultiheadAttention
    head: eqx.nn.Linear

    def __init__(self, key):
        keys = jax.random.split(key, 4)
        self.embed = eqx.nn.Embedding(TOKENS, WIDTH, key=keys[0])
        self.cell = eqx.nn.GRUCell(WIDTH, WIDTH, key=keys[1])
        self.attention = eqx.nn.MultiheadAttention(4, WIDTH, key=keys[2])
        self.head = eqx.nn.Linear(WIDTH, TOKENS, key=keys[3])

    def __call__(self, tokens):
        tokens = eqx.error_if(tokens, tokens >= TOKENS, "unknown token")
        step = lambda state, x: (self.cell(x, state),) * 2
        x = jax.lax.scan(step, jnp.zeros(WIDTH), jax.vmap(self.embed)(tokens))[1]
        return jax.vmap(self.head)(x + self.attention(x, x, x, mask=jnp.tri(LENGTH, dtype=bool)))


optimizer = optax.adam(0.01)


@eqx.filter_jit(donate="all")
def train(model, state, key):
    start, stride = jax.random.randint(key, (2, 24, 1), 1, 4)
    tokens = (start + stride * jnp.arange(LENGTH + 1)) % TOKENS

    def loss(model):
        return optax.softmax_cross_entropy_with_integer_labels(jax.vmap(model)(tokens[:, :-1]), tokens[:, 1:]).mean()

    value, grads = eqx.filter_value_and_grad(loss)(model)
    updates, state = optimizer.update(grads, state)
    return eqx.apply_updates(model, updates), state, value


model = Model(jax.random.key(0))
state = optimizer.init(eqx.filter(model, eqx.is_array))
for step in range(31):
    model, state, value = train(model, state, jax.random.key(step))
    if step % 10 == 0:
        print(f"step {step}: loss {value:.5f}")
