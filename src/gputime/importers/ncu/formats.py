from gputime.importers.ncu.report import import_ncu_report
from gputime.importers.ncu.tables import import_ncu_csv, import_ncu_text, is_ncu_csv, is_ncu_text
from gputime.importers.shared.format import BinaryFormat, TextFormat

FORMATS = (
    BinaryFormat("Nsight Compute report", import_ncu_report, magic=b"NVR\0"),
    TextFormat("Nsight Compute CSV", import_ncu_csv, recognises=is_ncu_csv),
    TextFormat("Nsight Compute output", import_ncu_text, recognises=is_ncu_text),
)
