"""A warp stalls at the instruction that needs a result. This finds the one that it is waiting for."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from gputime.sass.instruction import Instruction

_FAR_MEMORY = ("global", "atomic", "local", "texture")


class Waits:
    def __init__(self, code: Sequence[Instruction]) -> None:
        self._code = code
        self._before: defaultdict[int, list[int]] = defaultdict(list)
        for place, each in enumerate(code):
            if each.goes_on:
                self._before[place + 1].append(place)
            if each.target is not None:
                self._before[each.target].append(place)

    def causes(self, place: int, reason: str) -> list[int]:
        """Returns the places of the instructions to blame, the likeliest first, or else the stalled one's."""
        match reason:
            case "long_scoreboard" if self._code[place].opcode == "DEPBAR":
                return [self._latest(place, lambda each: each.opcode == "LDGSTS")]
            case "long_scoreboard":
                return self._producers(place, lambda each: each.unit in _FAR_MEMORY)
            case "short_scoreboard":
                found = self._producers(place, lambda each: each.unit not in (*_FAR_MEMORY, None))
                # On GPUs that are fast at doubles, nothing waits for those in this way.
                return sorted(found, key=lambda each: self._code[each].unit == "double")
            case "drain" | "membar":
                return [self._latest(place, _writes_far_memory)]
            case "barrier":
                return [self._latest(place, lambda each: each.opcode == "BAR")]
        return [place]

    def _producers(self, stalled: int, is_slow: Callable[[Instruction], bool]) -> list[int]:
        queue, seen, found = deque([(stalled, self._code[stalled].reads)]), {stalled}, []
        while queue:
            after, wanted = queue.popleft()
            for place in (each for each in self._before[after] if each not in seen):
                seen.add(place)
                earlier = self._code[place]
                if is_one := bool(earlier.writes & wanted) and is_slow(earlier):
                    found.append(place)
                # Whatever an earlier instruction has used has arrived.
                if (
                    rest := wanted
                    if earlier.guard and not is_one
                    else wanted - earlier.writes - earlier.reads
                ):
                    queue.append((place, rest))
        return found or [stalled]

    def _latest(self, stalled: int, is_it: Callable[[Instruction], bool]) -> int:
        """It goes by the order of the code, since the samples of an exit can land just after it."""
        return next((each for each in range(stalled, -1, -1) if is_it(self._code[each])), stalled)


def _writes_far_memory(instruction: Instruction) -> bool:
    return instruction.unit == "atomic" or instruction.opcode in ("STG", "ST", "STL", "SUST")
