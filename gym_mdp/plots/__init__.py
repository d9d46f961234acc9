"""Pictures of values, policies and convergence. Each takes `ax=` and returns its Matplotlib `Axes`.

What to show is a solution or an evaluation; or a model, environment or id, followed by an array or an agent; or a
model alone, which is then solved. Grids are drawn as grids. `arrows` gives a grid's policy as text.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
