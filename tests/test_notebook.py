import pandas as pd

from forcedprobe.text.notebook import notebook_html


def test_text_stays_text_wherever_it_stands():
    text = "<b>$5</b>\x1b"
    table = pd.DataFrame({text: [text]}, index=pd.Index([text], name=text))
    shown = notebook_html(text, text, table)
    assert shown.count("&lt;b&gt;$5&lt;/b&gt;\\x1b") == 6
    assert shown.startswith('<div class="tex2jax_ignore mathjax_ignore">')


def test_a_long_table_is_cut_and_says_so():
    shown = notebook_html("Long", pd.DataFrame({"value": [1234.5] + [0.12345] * 99}))
    assert shown.count("<td>0.123</td>") == 59
    assert "<td>1,234</td>" in shown
    assert "The first 60 of 100 rows." in shown
