from gputime.importers.nvprof.database import import_nvprof_database, is_nvprof_database
from gputime.importers.nvprof.log import import_nvprof_log, is_nvprof_log
from gputime.importers.shared.format import SqliteFormat, TextFormat, sqlite_reader

FORMATS = (
    SqliteFormat(
        "nvprof database", sqlite_reader(import_nvprof_database), recognises=is_nvprof_database
    ),
    TextFormat("nvprof log", import_nvprof_log, recognises=is_nvprof_log),
)
