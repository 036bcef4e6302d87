import pytest


@pytest.fixture
def plans(tmp_path, monkeypatch):
    """Gives the texts of the plans that sessions with `dump_graphs` have made, in their order."""
    monkeypatch.chdir(tmp_path)

    def read():
        files = sorted(tmp_path.glob("epforge_*.txt"), key=lambda f: int(f.stem.split("_")[-1]))
        return [file.read_text() for file in files]

    return read
