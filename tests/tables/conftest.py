import pytest

from stiefel_spca.cli.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file, and read the table in it."""

    def run(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, **options)

    return run
