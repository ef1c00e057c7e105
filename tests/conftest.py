import os
import sys

import pytest

from labelfield import InputError
from labelfield.cli import main
from labelfield.features.backbone import Backbone


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABELFIELD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def pretrained(_own_cache):
    try:
        return Backbone.open("pretrained")
    except InputError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, for its exit code, its stdout and its stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["labelfield", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run
