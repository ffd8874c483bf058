from wheelcron._engine.engine import Engine
from wheelcron._engine.table import Table
from wheelcron._model.rows import Plain

def definition(table: Table, id: bytes) -> tuple[Plain, Plain] | None: ...
def replace(
    engine: Engine, plain_old: Plain, plain_new: Plain, version: int, keeps_anchor: bool
) -> Plain | None: ...
