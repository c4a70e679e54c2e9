import random
import re
from pathlib import Path

import prefect
import pytest
from prefect.utilities.names import generate_slug

from reelcap.flows.display.run_name import FORM_ADJECTIVES, FORM_ANIMAL_LETTERS, _is_random_name


def test_the_servers_own_names_are_known_as_random():
    random.seed(0)
    assert [name for name in (generate_slug(2) for _ in range(500)) if not _is_random_name(name)] == []


def test_the_words_of_the_forms_names_are_those_in_prefects_ui():
    scripts = Path(prefect.__file__).parent.glob("server/ui-v2/assets/deployment_._id.run-*.js")
    source = "".join(script.read_text() for script in scripts)
    adjectives = re.search(r"\[(`Awesome`.*?)\]", source)[1]
    assert sorted(re.findall(r"\w+", adjectives)) == list(FORM_ADJECTIVES)
    assert f"maxCharCount:{FORM_ANIMAL_LETTERS}" in source
    assert _is_random_name("Sleek-Otter")


@pytest.mark.parametrize(
    "name", ["my-test", "My-Test", "small-test", "quick-run", "best-model", "otter", "tiny on a/b"]
)
def test_a_name_of_the_users_is_not(name):
    assert not _is_random_name(name)
