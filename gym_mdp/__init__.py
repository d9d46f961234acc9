"""Finite Markov decision problems: models, Gymnasium environments and exact answers."""

import lazy_loader

from gym_mdp.envs.registry import register_environments

# The public names are listed in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_environments()
