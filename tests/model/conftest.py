import pytest


@pytest.fixture(scope="session")
def by_label():
    """A model's outcomes under their labels, so that two numberings compare equal."""

    def outcomes(mdp):
        states, actions = mdp.state_labels, mdp.action_labels
        return {
            (states[s], actions[a]): [(round(p, 12), states[t], r, end) for p, t, r, end in mdp.outcomes(s, a)]
            for s, a in zip(*mdp.action_mask.nonzero(), strict=True)
            if not mdp.table.terminal[s]
        }

    return outcomes


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """Writes a file and returns its path. It outlives one test, as Hypothesis requires."""
    folder = tmp_path_factory.mktemp("files")

    def write(text, name="table.csv", encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding) if isinstance(text, str) else text)
        return folder / name

    return write
