import pytest

from support.sshd import SshServer


@pytest.fixture
def sshd(tmp_path_factory):
    server = SshServer(tmp_path_factory.mktemp("sshd"))
    yield server
    server.stop()
