import pandas as pd

from gym_mdp.text import for_plot, for_terminal, write_csv


def test_a_table_for_spreadsheets(tmp_path):
    columns = {"=head": ["=1+1", " @x", None], "kind": pd.Categorical(["+a", "b", "b"]), "value": [-1.5, 2, 3]}
    write_csv(pd.DataFrame(columns | {"mixed": [-1, (1, 2), "-é"]}), tmp_path / "table.csv")
    lines = ["\ufeff'=head,kind,value,mixed", "'=1+1,'+a,-1.5,-1", '\' @x,b,2.0,"(1, 2)"', ",b,3.0,'-é"]
    assert (tmp_path / "table.csv").read_text("utf-8").splitlines() == lines


def test_control_characters_are_spelled_out():
    assert for_terminal("[red]é\x1b[2J\n\u202e") == "[red]é\\x1b[2J\\n\\u202e"
    assert for_plot("$5 to $6\r") == "\\$5 to \\$6\\r"
