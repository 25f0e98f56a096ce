"""Says where a piece of GPU work came from: its phase, layer, operator and source line."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from gputime.frameworks import pytorch, whose_code, xla
from gputime.frameworks.framework import Phase
from gputime.model.events import NONE
from gputime.model.frames import Frame, ModelLine
from gputime.model.labels import RangeLabel
from gputime.model.layers import Layer, LayerPath, ModuleTree
from gputime.model.source_lines import DEEPEST, Place, SourceMap


class Origin(NamedTuple):
    phase: Phase = Phase.OTHER
    layer: LayerPath = ()
    line: Place | None = None  # in the user's code
    library_line: Place | None = None  # in the library that the user's line called
    operator: str | None = None
    inputs: str | None = None
    is_recomputed: bool = False  # by activation checkpointing
    is_set_up: bool = False  # initialising or moving weights
    is_in_generate: bool = False  # of transformers


class _Context(NamedTuple):
    """What the frames of a stack say, from the outermost down to one of them."""

    origin: Origin = Origin()
    instance: int | None = None  # of the innermost layer
    ranges: tuple[RangeLabel, ...] = ()  # that were open when a graph's node was captured
    is_in_backward_node: bool = False
    has_package_line: bool = False  # whether `library_line` is outside the frameworks
    # A backward pass goes on from these, when it runs the same code again or runs compiled code.
    at_checkpoint: "_Context | None" = None
    at_compiled_code: "_Context | None" = None


class OriginMap:
    """Works out the origins of one process's stacks. Each frame is looked at once."""

    def __init__(self, process: int, sources: SourceMap, modules: ModuleTree) -> None:
        self._process = process
        self._sources = sources
        self._modules = modules
        self._contexts: dict[int | None, _Context] = {None: _Context()}
        self._origins: dict[tuple[int, int, RangeLabel | None, bool], Origin] = {}

    def of(
        self,
        stack: int,
        replay_stack: int = NONE,
        operator: RangeLabel | None = None,
        on_backward_thread: bool = False,
    ) -> Origin:
        """Returns the origin of work with this stack, which for a graph's node is that of its capture.

        `replay_stack` is then the stack of the graph's launch. `operator` is the innermost operator's
        range around the launch.
        """
        key = stack, replay_stack, operator, on_backward_thread
        if key not in self._origins:
            self._origins[key] = self._work_out(*key)
        return self._origins[key]

    def _work_out(
        self, stack: int, replay_stack: int, operator: RangeLabel | None, on_backward_thread: bool
    ) -> Origin:
        context = self._context(stack)
        origin = context.origin._replace(line=self._sources.place(self._process, stack))
        if replay_stack != NONE and not origin.line:  # a compiler's own thread captured it
            replayed = self.of(replay_stack)
            origin = origin._replace(line=replayed.line, library_line=replayed.library_line)
        if operator and not origin.operator:
            origin = _inside(origin, operator)
        if on_backward_thread and not context.is_in_backward_node:
            return origin._replace(phase=Phase.BACKWARD)
        if origin.phase == Phase.OTHER and self._without_ranges(stack) in self._forward_stacks:
            return origin._replace(phase=Phase.FORWARD)
        return origin

    def is_compiled(self, stack: int) -> bool:
        return self._context(stack).at_compiled_code is not None

    def captured_ranges(self, stack: int) -> tuple[RangeLabel, ...]:
        """Returns the ranges, outermost first, that were open when a graph's node was captured."""
        return self._context(stack).ranges

    @cached_property
    def _frames(self) -> dict[int, Frame]:
        return self._sources.frames.of(self._process)

    @cached_property
    def _forward_stacks(self) -> set[int | None]:
        """Returns the stacks that a backward pass led back to, such as that of the loss."""
        nodes = (each for each in self._frames.values() if each.kind == "backward")
        return {self._without_ranges(each.parent) for each in nodes}

    def _without_ranges(self, stack: int | None) -> int | None:
        for _ in range(DEEPEST):
            frame = None if stack is None else self._frames.get(stack)
            if not frame or frame.kind not in ("range", "collective"):
                break
            stack = frame.parent
        return stack

    @cached_property
    def _ambiguous_types(self) -> set[str | None]:
        """Returns the classes of which several instances run outside any other module."""
        instances = defaultdict(set)
        for frame in self._frames.values():
            if frame.kind == "layer" and not self._is_inside_a_layer(frame):
                instances[frame.function].add(frame.instance)
        return {type_ for type_, own in instances.items() if len(own) > 1}

    def _is_inside_a_layer(self, frame: Frame) -> bool:
        outer: Frame | None = frame
        for _ in range(DEEPEST):
            outer = self._frames.get(outer.parent) if outer and outer.parent is not None else None
            if not outer or (
                outer.kind == "layer" and outer.function not in pytorch.WRAPPER_LAYERS
            ):
                break
        return outer is not None

    def _context(self, stack: int | None) -> _Context:
        unknown: list[int] = []
        while stack not in self._contexts and stack in self._frames and len(unknown) < DEEPEST:
            unknown.append(stack or 0)
            stack = self._frames[stack or 0].parent
        context = self._contexts.get(stack, self._contexts[None])
        for each in reversed(unknown):
            context = self._contexts[each] = self._enter(context, self._frames[each])
        return context

    def _enter(self, outer: _Context, frame: Frame) -> _Context:
        origin = outer.origin
        match frame.kind:
            case "layer":
                return self._enter_layer(outer, frame)
            case "backward":
                backward = origin._replace(phase=Phase.BACKWARD, is_recomputed=False)
                return outer._replace(origin=backward, is_in_backward_node=True)
            case "optimizer":
                return outer._replace(origin=origin._replace(phase=Phase.OPTIMIZER))
            case "range":
                return _enter_range(outer, frame)
        if (lines := self._sources.frames.model_lines(self._process, frame)) is not None:
            return self._enter_compiled_code(outer, lines)
        return _enter_code(outer, frame) if frame.file and not frame.module else outer

    def _enter_layer(self, outer: _Context, frame: Frame) -> _Context:
        if frame.function in pytorch.WRAPPER_LAYERS or frame.instance == outer.instance:
            return outer
        if outer.origin.layer:
            name = self._modules.name_within(self._process, outer.instance, frame.instance)
        elif frame.function in self._ambiguous_types:
            name = str(self._sources.place(self._process, frame.parent) or "") or None
        else:
            name = None
        return _in_layer(outer, Layer(name, frame.function))._replace(instance=frame.instance)

    def _enter_compiled_code(self, outer: _Context, lines: list[ModelLine]) -> _Context:
        start = outer.at_compiled_code or outer
        context = _resumed(start, outer)._replace(at_compiled_code=start)
        called = None
        for place, (frame, attribute) in enumerate(lines):
            if called and _only_leads_to_forward(lines[place:]):
                context = _enter_code(context, frame)
                continue
            layers = context.origin.layer
            owner, _, method = (frame.function or "").rpartition(".")
            if called or (
                owner and method == "forward" and not (layers and layers[-1].type == owner)
            ):
                context = _in_layer(context, Layer(called, owner or None))
            context, called = _enter_code(context, frame), attribute
        layers = context.origin.layer
        owner_type = layers[-1].type if len(layers) > 1 else None
        if called and (type_ := self._modules.type_of_attribute(self._process, owner_type, called)):
            context = _in_layer(context, Layer(called, type_))
        return context


def _only_leads_to_forward(lines: list[ModelLine]) -> bool:
    """Returns whether the first frame is a decorator or a `__call__` around a module's `forward`."""
    for place, (frame, attribute) in enumerate(lines):
        if (frame.function or "").endswith(".forward"):
            return place > 0
        if attribute:
            break
    return False


def _in_layer(outer: _Context, layer: Layer) -> _Context:
    origin = outer.origin
    phase = Phase.BACKWARD if outer.is_in_backward_node else Phase.FORWARD
    return outer._replace(origin=origin._replace(layer=(*origin.layer, layer), phase=phase))


def _resumed(earlier: _Context, now: _Context) -> _Context:
    """Returns the context of an outer frame, in the phase of the present one."""
    origin = earlier.origin._replace(phase=now.origin.phase, is_recomputed=now.origin.is_recomputed)
    return earlier._replace(origin=origin, is_in_backward_node=now.is_in_backward_node)


def _enter_code(outer: _Context, frame: Frame) -> _Context:
    file, function = frame.file or "", frame.function or ""
    if pytorch.is_checkpointing(file):
        if not (outer.is_in_backward_node and outer.at_checkpoint):
            return outer._replace(at_checkpoint=outer._replace(at_checkpoint=None))
        again = _resumed(outer.at_checkpoint, outer)
        return again._replace(
            origin=again.origin._replace(is_recomputed=True), at_checkpoint=outer.at_checkpoint
        )

    origin, has_package_line = outer.origin, outer.has_package_line
    place = Place(file, frame.line, frame.function)
    if not whose_code.is_library_file(file):
        origin, has_package_line = origin._replace(library_line=None), False
    elif whose_code.holds_models(file):
        origin, has_package_line = origin._replace(library_line=place), True
    elif not (
        has_package_line
        or outer.is_in_backward_node
        or outer.at_compiled_code
        or file.startswith("<")
    ):
        origin = origin._replace(library_line=place)
    phase = pytorch.phase_begun_by(file, function)
    if phase == Phase.OPTIMIZER or (phase and _may_begin(phase, origin.phase)):
        origin = origin._replace(phase=phase)
    if pytorch.sets_up_weights(file, function):
        origin = origin._replace(is_set_up=True)
    if pytorch.generates_text(file):
        origin = origin._replace(is_in_generate=True)
    return outer._replace(origin=origin, has_package_line=has_package_line)


def _may_begin(phase: Phase, inside: Phase) -> bool:
    if phase == Phase.OTHER:
        return inside == Phase.OPTIMIZER
    return phase == Phase.BACKWARD or inside == Phase.OTHER


def _enter_range(outer: _Context, frame: Frame) -> _Context:
    name = frame.function or ""
    if frame.domain == pytorch.OPERATOR_DOMAIN:
        operator, _, inputs = name.partition("\t")
        return outer._replace(origin=outer.origin._replace(operator=operator, inputs=inputs))
    label = RangeLabel(name, frame.domain)
    origin = _inside(outer.origin, label) if xla.is_operation(frame.domain, name) else outer.origin
    return outer._replace(origin=origin, ranges=(*outer.ranges, label))


def _inside(origin: Origin, operator: RangeLabel) -> Origin:
    if operator.domain != xla.RANGE_DOMAIN:
        return origin._replace(operator=operator.name, inputs=operator.inputs)
    if not (operation := xla.operation_in(operator.name)):
        return origin
    layer = tuple(Layer(name, None) for name in operation.layers)
    return origin._replace(
        operator=operation.name, layer=layer or origin.layer, phase=operation.phase or origin.phase
    )
