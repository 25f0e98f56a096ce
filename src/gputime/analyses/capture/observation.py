from msgspec import Struct

from gputime.profile.metadata import Problem


class Observation(Struct, frozen=True):
    """One thing that the verdict has noticed. Each kind is a subclass, which holds its evidence."""


# The launcher and the importers store what they notice in the profile, already put into words.
Noticed = Observation | Problem
