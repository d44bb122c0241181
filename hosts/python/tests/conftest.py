from pathlib import Path

import bytefusion
import pytest

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture
def con():
    return bytefusion.connect()


@pytest.fixture(autouse=True)
def in_repository(monkeypatch):
    monkeypatch.chdir(ROOT)
