"""Differentiates through an adaptive solver, and solves a stiff system with an implicit one."""

import diffrax
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def solve(field, solver, end, start, args=None):
    controller = diffrax.PIDController(rtol=1e-8, atol=1e-10)
    term = diffrax.ODETerm(field)
    return diffrax.diffeqsolve(term, solver, 0, end, 1e-4, start, args, stepsize_controller=controller).ys[-1]


def predators_and_prey(_, y, rates):
    return jnp.array([rates[0] * y[0] - rates[1] * y[0] * y[1], rates[2] * y[0] * y[1] - rates[3] * y[1]])


def robertson(_, y, __):
    slow, middle, fast = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return jnp.array([middle - slow, slow - middle - fast, fast])


final_prey = lambda rates: solve(predators_and_prey, diffrax.Tsit5(), 10, jnp.ones(2), rates)[0]
prey, sensitivities = jax.jit(jax.value_and_grad(final_prey))(jnp.array([1.5, 1.0, 1.0, 3.0]))
print(f"prey: {prey:.6f}, sensitivities:", *(f"{value:.6f}" for value in sensitivities))
print("concentrations:", *(f"{value:.6e}" for value in solve(robertson, diffrax.Kvaerno5(), 100, jnp.eye(3)[0])))
