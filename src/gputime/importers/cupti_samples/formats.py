from gputime.importers.cupti_samples.log import import_cupti_log, is_cupti_log
from gputime.importers.shared.format import TextFormat

FORMATS = (TextFormat("CUPTI sample log", import_cupti_log, recognises=is_cupti_log),)
