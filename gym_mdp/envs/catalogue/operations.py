"""Problems from operations research and economics."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from gym_mdp.model.mdp import TabularMDP
from gym_mdp.model.table import Floats
from gym_mdp.model.validation import as_numbers, check_count, check_finite, check_fraction, check_fractions

MAX_CARS = 50  # every state can follow every pair, so outcomes grow with the fourth power of this
MAX_CAPACITY = 3_000  # and with the square of this


def car_rental(
    max_cars: int = 20,
    max_move: int = 5,
    move_cost: float = 2.0,
    price: float = 10.0,
    requests: Sequence[float] = (3, 4),
    returns: Sequence[float] = (3, 2),
    gamma: float = 0.9,
) -> TabularMDP:
    """Sutton & Barto (2018), Example 4.2. An action's label is the number of cars moved from the first site.

    An outcome pays the expected takings, given the cars at the end of the day.
    """
    max_cars = check_count("max_cars", max_cars, maximum=MAX_CARS)
    max_move = check_count("max_move", max_move, minimum=0, maximum=max_cars)
    (chances_1, rented_1), (chances_2, rented_2) = (
        _rental_day(max_cars, *means)
        for means in zip(_two_means("requests", requests), _two_means("returns", returns), strict=True)
    )
    labels = list(product(range(max_cars + 1), repeat=2))
    moves = range(-max_move, max_move + 1)
    mornings = np.array(labels)[:, None] + np.outer(moves, [-1, 1])
    states, actions = np.nonzero((mornings >= 0).all(axis=2))
    first, second = mornings[states, actions].clip(max=max_cars).T
    transitions = chances_1[first, :, None] * chances_2[second, None, :]
    rewards = check_finite("price", price) * (rented_1[first, :, None] + rented_2[second, None, :])
    rewards -= check_finite("move_cost", move_cost) * np.abs(actions - max_move)[:, None, None]
    return TabularMDP.from_pairs(
        states,
        actions,
        transitions.reshape(len(states), -1),
        rewards.reshape(len(states), -1),
        gamma=gamma,
        state_labels=labels,
        action_labels=moves,
    )


def _two_means(name: str, means: Sequence[float]) -> Floats:
    numbers = as_numbers(name, means)
    if numbers.shape != (2,) or not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise ValueError(f"{name} must be two means of at least 0, one for each site, not {means!r}")
    return numbers


def _rental_day(max_cars: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    """By cars in the morning and in the evening: the probability, and the expected rentals given both."""
    chances, rentals = np.zeros((2, max_cars + 1, max_cars + 1))
    for cars in range(max_cars + 1):
        for rented, chance in enumerate(_capped_poisson(requests, cars)):
            left = cars - rented
            evenings = chance * _capped_poisson(returns, max_cars - left)
            chances[cars, left:] += evenings
            rentals[cars, left:] += rented * evenings
    return chances, np.divide(rentals, chances, out=rentals, where=chances > 0)


def _capped_poisson(mean: float, cap: int) -> Floats:
    """The distribution of min(N, cap)."""
    counts = np.arange(cap)
    below = np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1))
    return np.append(below, max(0.0, 1 - below.sum()))


def forest(
    n_states: int = 3, fire: float = 0.1, wait_reward: float = 4.0, cut_reward: float = 2.0, gamma: float = 0.9
) -> TabularMDP:
    """The MDP Toolbox's example. The two rewards are those of the oldest forest; cutting a younger one pays 1."""
    oldest, fire = check_count("n_states", n_states, minimum=2) - 1, check_fraction("fire", fire)

    def outcomes(age: int, action: str) -> list[tuple]:
        if action == "cut":
            return [(1, 0, cut_reward if age == oldest else min(age, 1))]
        reward = wait_reward if age == oldest else 0
        return [(fire, 0, reward), (1 - fire, min(age + 1, oldest), reward)]

    ages = range(oldest + 1)
    return TabularMDP.from_function(
        outcomes, initial=0, actions=["wait", "cut"], gamma=gamma, state_labels=ages, max_episode_steps=4 * len(ages)
    )


def inventory(
    capacity: int = 3,
    demand: Sequence[float] = (0.25, 0.5, 0.25),
    price: float = 8.0,
    fixed_cost: float = 4.0,
    unit_cost: float = 2.0,
    holding_cost: float = 1.0,
    gamma: float = 0.9,
) -> TabularMDP:
    """Puterman, Markov Decision Processes, §3.2. `demand[k]` is the chance that k units are wanted. Sales are lost."""
    capacity, chances = check_count("capacity", capacity, maximum=MAX_CAPACITY), check_fractions("demand", demand)

    def outcomes(stock: int, order: int) -> Iterator[tuple]:
        shelf = stock + order
        cost = fixed_cost * (order > 0) + unit_cost * order + holding_cost * shelf
        for wanted, chance in enumerate(chances):
            sold = min(wanted, shelf)
            yield chance, shelf - sold, price * sold - cost

    return TabularMDP.from_function(
        outcomes,
        initial=0,
        actions=lambda stock: range(capacity - stock + 1),
        gamma=gamma,
        state_labels=range(capacity + 1),
    )


def job_search(
    wages: Sequence[float] = range(10, 61),
    probabilities: Sequence[float] | None = None,
    benefit: float = 25.0,
    gamma: float = 0.99,
) -> TabularMDP:
    """McCall's model, as in QuantEcon's lectures. Offers are BetaBinomial(n, 200, 100) by default; jobs never end."""
    wages = np.ravel(wages).tolist()
    chances = _beta_binomial(len(wages) - 1, 200, 100) if probabilities is None else probabilities
    if len(chances := check_fractions("probabilities", chances)) != len(wages):
        raise ValueError(f"there are {len(wages)} wages and {len(chances)} probabilities")
    offers = {("offer", wage): chance for wage, chance in zip(wages, chances, strict=True)}

    def outcomes(state: tuple[str, float], action: str) -> list[tuple]:
        if action == "accept":
            return [(1, ("employed", state[1]), state[1])]
        return [(chance, offer, benefit) for offer, chance in offers.items()]

    return TabularMDP.from_function(
        outcomes,
        initial=offers,
        actions=lambda state: ["reject", "accept"] if state in offers else ["accept"],
        gamma=gamma,
        state_labels=list(product(["offer", "employed"], wages)),
    )


def _beta_binomial(n: int, a: float, b: float) -> list[float]:
    k = np.arange(n + 1)
    return (np.exp(betaln(k + a, n - k + b) - betaln(a, b) - betaln(k + 1, n - k + 1)) / (n + 1)).tolist()


def bus_engine(
    n_states: int = 90,
    replacement_cost: float = 10.0750,
    theta: float = 2.2930,
    increments: Sequence[float] = (0.3919, 0.5953, 0.0128),
    gamma: float = 0.9999,
) -> TabularMDP:
    """Rust (1987), group 4. Keeping an engine in mileage bin x costs 0.001·theta·x. Solve it with `temperature=1`."""
    last, chances = check_count("n_states", n_states) - 1, check_fractions("increments", increments)

    def outcomes(mileage: int, action: str) -> list[tuple]:
        mileage, cost = (0, replacement_cost) if action == "replace" else (mileage, 0.001 * theta * mileage)
        return [(chance, min(mileage + rise, last), -cost) for rise, chance in enumerate(chances)]

    bins = range(last + 1)
    return TabularMDP.from_function(outcomes, initial=0, actions=["keep", "replace"], gamma=gamma, state_labels=bins)
