import pytest
from typer.testing import CliRunner

from mcengine._utils import audience
from mcengine.cli import app


@pytest.fixture
def command(monkeypatch):
    """Run a command in this process, which spares a second of imports."""

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(audience, "is_command_line", True)
            return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run
