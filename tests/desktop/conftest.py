import pytest

from tests.desktop.desktops import users_session


@pytest.fixture
def session(monkeypatch):
    with users_session(monkeypatch) as session:
        yield session
