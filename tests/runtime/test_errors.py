import pytest

from labelfield.errors import option, with_flags


@pytest.mark.parametrize(
    ("arguments", "keyword", "flag"),
    [
        (("class_field",), "`class_field=`", "--class-field"),
        (("split", "all"), "`split='all'`", "--split all"),
        (("ignore", 0), "`ignore=0`", "--ignore 0"),
        (("binary", True), "`binary=True`", "--binary"),
        (("crf", False), "`crf=False`", "--no-crf"),
    ],
)
def test_an_option_is_a_keyword_in_python_and_a_flag_in_the_terminal(arguments, keyword, flag):
    message = f"a_b=1.png: use {option(*arguments)}, or `train`"
    assert message == f"a_b=1.png: use {keyword}, or `train`"
    assert with_flags(message) == f"a_b=1.png: use {flag}, or `train`"
