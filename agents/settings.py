"""Constructor arguments: those that stay live as attributes, and hints for habits from other libraries."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

_DECAY = "exploration=EpsilonGreedy(Linear(1.0, 0.05, steps=10_000))"
_RIGHT_KEYWORDS = {
    "alpha": "learning_rate=0.1",
    "discount": "gamma=0.99",
    "epsilon": "exploration=EpsilonGreedy(0.1)",
    "exploration_fraction": _DECAY,
    "exploration_initial_eps": _DECAY,
    "exploration_final_eps": _DECAY,
}


class Setting:
    """An attribute that is checked when it is set, takes effect at the next step, and is saved with its agent."""

    def __init__(self, check: Callable[[str, Any], Any]) -> None:
        self.check = check

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, agent: Any, value: Any) -> None:  # without `__get__`, reading costs nothing extra
        vars(agent)[self.name] = self.check(self.name, value)
        agent._on_new_settings()


def setting(check: Callable[[str, Any], Any]) -> Any:
    """Declare a `Setting` under the type of its value: `gamma: float = setting(check_fraction)`."""
    return Setting(check)


def settings_of(agent: object) -> dict[str, Any]:
    kind = type(agent)
    return {name: value for name, value in vars(agent).items() if isinstance(getattr(kind, name, None), Setting)}


def refuse_policy_name(kind: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    for value in (*args[:1], kwargs.get("policy")):
        if isinstance(value, str) and value in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy"):
            raise ValueError(f"{kind.__name__} takes no policy name such as {value!r}: call {kind.__name__}(env)")


def refuse_unknown(kind: type, unknown: Mapping[str, Any]) -> None:
    for name, value in unknown.items():
        if name == "device" and value in ("auto", "cpu"):
            continue
        right = _RIGHT_KEYWORDS.get(name)
        hint = f": call {kind.__name__}(env, {right})" if right else ""
        raise TypeError(f"{kind.__name__} has no setting {name!r}{hint}")
