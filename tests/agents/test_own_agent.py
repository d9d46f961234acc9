"""A student's subclass of `Agent`."""

from collections import defaultdict, deque, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gym_mdp
from agents import Agent, QLearning
from tests.agents.toys import Recorder, random_env, random_model


class MyQLearning(Agent):
    def __init__(self, env, epsilon=0.5, **settings):
        super().__init__(env, **settings)
        self.epsilon = epsilon
        self.q = defaultdict(lambda: np.zeros(self.action_space.n))

    def available(self):
        return np.arange(self.action_space.n) if self.action_mask is None else np.flatnonzero(self.action_mask)

    def act(self, state, deterministic=False):
        if not deterministic and self.rng.random() < self.epsilon:
            return self.rng.choice(self.available())
        return max(self.available(), key=self.q[state].__getitem__)

    def update(self, state, action, reward, next_state, terminated):
        ahead = 0 if terminated else self.q[next_state][self.available()].max()
        self.q[state][action] += self.learning_rate * (reward + self.gamma * ahead - self.q[state][action])


def test_it_learns_and_is_scored():
    mdp = random_model(2, masked=True)
    agent = MyQLearning(mdp, learning_rate=0.02, seed=0).learn(20_000)
    assert gym_mdp.evaluate(mdp, agent).regret < 0.02
    masks, greedy = mdp.action_mask, np.eye(3)[agent.predict(np.arange(6), deterministic=True)[0]]
    assert_allclose(agent.action_probabilities(range(6)), (greedy + masks / masks.sum(1)[:, None]) / 2, atol=0.06)


def test_it_is_saved_and_goes_on_exactly(tmp_path):
    whole = MyQLearning(random_env(0), 0.3, seed=0).learn(80)
    MyQLearning(random_env(0), 0.3, seed=0).learn(40, lambda agent: agent.predict(0)).save(tmp_path / "mine")
    resumed = MyQLearning.load(tmp_path / "mine", random_env(0)).learn(40, reset_num_timesteps=False)
    assert_array_equal([resumed.q[state] for state in range(6)], [whole.q[state] for state in range(6)])
    with pytest.raises(ValueError, match=r"MyQLearning\.load"):
        Agent.load(tmp_path / "mine")
    resumed.favourite = len
    with pytest.raises(TypeError, match="favourite"):
        resumed.save(tmp_path / "mine")


def test_it_gets_what_its_signatures_ask_for():
    class Listener(Agent):
        def act(self, state):
            return self.rng.integers(3)

        def update(self, state, action, reward, next_state, terminated, next_action, truncated):
            heard.append((state, action, reward, next_state, terminated, truncated))
            promised.append(next_action)

    heard, promised = [], []
    steps = Listener(Recorder(random_env(0, limit=4)), seed=0).learn(100).env.steps
    assert heard == steps
    for step, next_action, following in zip(steps, promised, steps[1:], strict=False):
        assert (next_action is None) == step[4]
        assert step[4] or step[5] or next_action == following[1]


def test_a_method_that_would_not_be_called_is_refused():
    class Tweaked(QLearning):
        def update(self, *step):
            return 0

    with pytest.raises(TypeError, match=r"subclass agents\.Agent"):
        Tweaked("GridWorld-v0")
    with pytest.raises(NotImplementedError, match="act"):
        Agent("GridWorld-v0").learn(1)


def test_a_signature_that_would_be_misread_is_refused():
    class Greedy(MyQLearning):
        def act(self, state, greedy=False):
            return 0

    class Swapped(MyQLearning):
        def update(self, state, action, reward, terminated, next_state):
            pass

    for kind, problem in (Greedy, "'greedy'"), (Swapped, "in this order"):
        with pytest.raises(TypeError, match=problem):
            kind("GridWorld-v0").learn(1)


def test_the_action_space_and_an_own_generator_are_reproducible(tmp_path):
    class Random(Agent):
        def __init__(self, env, **settings):
            super().__init__(env, **settings)
            self.noise, self.total = np.random.default_rng(0), 0.0

        def act(self, state):
            return self.action_space.sample()

        def update(self, state, action, reward, next_state, terminated):
            self.total += self.step_size() * reward * self.noise.random()

    Random(random_env(0), seed=1).learn(40, lambda agent: agent.predict(0)).save(tmp_path / "random")
    resumed = Random.load(tmp_path / "random", random_env(0)).learn(40, reset_num_timesteps=False)
    assert resumed.total == Random(random_env(0), seed=1).learn(80).total != 0


Seen = namedtuple("Seen", "state reward")


class WithTorch(Agent):
    def __init__(self, env, network, **settings):
        import torch

        super().__init__(env, **settings)
        self.network, self.bias = network, [torch.zeros(1, requires_grad=True) for _ in range(self.action_space.n)]
        self.optimizer = torch.optim.Adam([*network.parameters(), *self.bias], 0.1)
        self.recent = deque(maxlen=3)

    def act(self, state):
        return self.rng.integers(self.action_space.n)

    def update(self, state, action, reward, next_state, terminated):
        self.recent.append(Seen(state, reward))
        self.optimizer.zero_grad()
        (
            (self.network.weight[state, action] + self.bias[action] - sum(seen.reward for seen in self.recent)) ** 2
        ).backward()
        self.optimizer.step()


def test_torch_parts_and_deques_go_on_exactly_after_saving(tmp_path):
    from torch.nn import Embedding

    agent = WithTorch("GridWorld-v0", Embedding(9, 4), seed=0).learn(50)
    agent.save(tmp_path / "agent")
    loaded = WithTorch.load(tmp_path / "agent", "GridWorld-v0", network=Embedding(9, 4))
    for each in agent, loaded:
        each.learn(50, reset_num_timesteps=False)
    assert loaded.network.weight.tolist() == agent.network.weight.tolist()
    assert (loaded.bias, loaded.recent) == (agent.bias, agent.recent)
    agent.late = Embedding(1, 1)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="'late', so the constructor must make it"):
        WithTorch.load(tmp_path / "agent", network=Embedding(9, 4))
    agent.helper = print
    with pytest.raises(TypeError, match="cannot save helper: "):
        agent.save(tmp_path / "agent")
