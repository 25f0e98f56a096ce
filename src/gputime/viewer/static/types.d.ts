/** A process, a start and an end. */
type Place = [number, number, number];
/** A place, then the index of a lane, and a row in it. */
type Position = [number, number, number, number, number];
type Span = [number, number];

/** An empty value is the default. */
interface State {
  view: number[];
  /** A place or a position. */
  event: number[];
  /** A span, which a lane's index and a row may follow. */
  span: number[];
  /** A lane's index and a time. */
  memory: number[];
  folded: number[];
  pinned: number[];
  path: string;
  layer: string;
  blocks: string;
  tab: string;
  search: string;
  /** + or -, and a column's key. */
  sort: string;
  row: string;
  /** What a flame graph groups by, and the names down to its root, a line each. */
  root: string;
  theme: string;
}

interface Lane {
  id: string;
  index: number;
  kind: string;
  owner: number | null;
  on_cpu?: boolean;
  title: string;
  group: string;
  process: number;
  rows: number;
  unit?: string | null;
  peak?: number;
}
interface Outline {
  from: number;
  to: number;
  events: number;
  lanes: Lane[];
  processes: [number, string][];
  opening: Place | null;
  has_path: boolean;
}
interface Label {
  name: string;
  short?: string;
  details?: string;
  bytes?: number;
  line?: string;
  phase?: string;
  layer?: string;
  operator?: string;
  communicates?: boolean;
}
interface Curve {
  lane: string;
  times: number[];
  peaks: number[];
  lasts: number[];
}

/** With `count`, a piece may stand for several events, and has the label of the longest. */
interface SentTrack {
  lane: string;
  process: number;
  kind: string;
  row: number;
  start: number[];
  duration: number[];
  label: number[];
  correlation?: number[];
  step?: number[];
  launched?: (Span | null)[];
  count?: number[];
  busy?: number[];
  longest?: number[];
}
interface SentFrame {
  resolution: number;
  labels: Label[];
  tracks: SentTrack[];
  curves: Curve[];
}
/** `reach` is the latest end so far, which can be searched even where events overlap. */
interface Track extends SentTrack {
  reach: Float64Array;
  labels: Label[];
}
interface Frame {
  resolution: number;
  tracks: Map<string, Track[]>;
  curves: Map<string, Curve>;
}
interface Piece {
  lane: string;
  process: number;
  kind: string;
  row: number;
  label: Label;
  start: number;
  end: number;
  count: number;
  busy: number;
  longest: number;
  correlation: number;
  step: number;
  launched: Span | null;
}
interface Sum {
  process: number;
  kind: string;
  name: string;
  count: number;
  ns: number;
  longest: Span;
  isEstimate?: boolean;
}
interface CloseUp<F = Frame> {
  span: Span;
  processes: Span;
  frame: F;
}
interface Path {
  process: number;
  span: Span;
  /** In words, for each step. */
  parts: [Span, string][];
  /** By a lane's id, or "cpu". */
  lit: [string, Span[]][];
}
interface Memory {
  lines: string[];
  /** A start, an end, the bytes, and a position in `lines`. */
  blocks: [number, number, number, number][];
}
interface RankStep {
  process: number;
  span: Span;
  zero_ns: number;
  busy: Span[];
  collectives: { name: string; start_ns: number; end_ns: number; waiting_ns?: number }[];
}

interface Source {
  outline: Outline;
  overview: Frame;
  closeUp: CloseUp | null;
  zoom?: (span: Span, bins: number, processes: Span) => Promise<Frame>;
  linked: (place: Place) => Promise<Piece[]>;
  neighbour: (lane: Lane, row: number, ns: number, direction: number) => Promise<Span | null>;
  summary: (span: Span) => Promise<Sum[]>;
  path: (span: Span) => Promise<Path | null>;
  memory: (lane: Lane, ns: number) => Promise<Memory | null>;
  ranks: (step: number) => Promise<RankStep[]>;
  content: () => Promise<Content>;
  flames: () => Promise<Record<string, Flame>>;
}
interface Embedded {
  outline: Outline;
  frame: SentFrame;
  close_up?: CloseUp<SentFrame> | null;
  unmerged?: SentFrame;
  path: Path | null;
  memory: [string, Memory | null][];
  ranks: RankStep[];
  content: Content;
  flames: Record<string, Flame>;
}

interface Account {
  process: number;
  device: number | null;
  wall_ns: number;
  parts: Record<string, number>;
  host_waiting_ns: number | null;
}
interface Step {
  median_ns: number;
  parts: Record<string, number>;
  phases: Record<string, number> | null;
  gpu: { name: string; ns: number }[];
}
interface Bar {
  step: number;
  span: Span;
  kind: string;
  count: number;
  median_ns: number;
  end_ns: number;
}
/** Positions of a layer, a line and a name; then the phase, the time and the count. */
type OriginSum = [number, number, number, string, number, number];
interface Origins {
  layers: string[];
  lines: ({ file: string; line: number | null; function: string | null } | null)[];
  names: string[];
  sums: OriginSum[];
}
interface Finding {
  id: string;
  message: string;
  fix: string;
  at_stake_ns: number | null;
  step_after_fix_ns: Span | null;
}
type Row = { name: string; kind?: string } & Record<string, number | string | boolean | null | undefined>;
/** For each key of a row: its heading, and how its values are written. */
type Columns = Record<string, [string, (value: number) => string]>;
interface Ranks {
  times: {
    rank: number;
    host: string | null;
    parts: Record<string, number>;
    hidden_communication_ns: number;
  }[];
  kernels: Row[];
  ranges: Row[];
}
interface Roofline {
  bound: string;
  limit: string;
  share_of_peak: number;
  flops_per_byte: number | null;
  flops_per_s: number | null;
  peak_flops_per_s: number | null;
  peak_bytes_per_s: number | null;
}
interface MeasuredKernel {
  name: string;
  measured: number;
  roofline: Roofline | null;
}
interface Flame {
  name: string;
  ns: number;
  /** The old and the new time, in a comparison. */
  times?: Span;
  children: Flame[];
}
interface Content {
  report: {
    capture: { complete: boolean };
    accounting: Account[];
    findings: Finding[];
    ranks: Ranks | null;
    gpu: Row[];
    calls: Row[];
    ranges: Row[];
    step: Step | null;
    collectives: Row[];
    kernel_lines: KernelLines[];
    counters: { kernels: MeasuredKernel[] } | null;
  };
  title: string;
  verdict: string[];
  sentences: Record<"ending" | "step" | "rest", string[]>;
  steps: { count: number; typical: number; bars: Bar[] } | null;
  origins: Origins;
  source_text: [string, [number, string][]][];
  counter_texts: [string, string[]][][];
  short_names: [string, string][];
  longest: Record<"gpu" | "calls" | "ranges", [string, Place][]>;
  finding_places: (Place | null)[];
  finding_stakes: string[];
  histograms: [string, Span[]][];
}
interface KernelLines {
  name: string;
  total_ns: number;
  samples: number;
  next_step: string | null;
  reasons: { reason: string; share: number }[];
  lines: {
    file: string;
    line: number | null;
    text: string | null;
    share: number;
    reasons: KernelLines["reasons"];
  }[];
}
interface Compared {
  profile: string;
  problems: { message: string }[];
}
interface Comparison {
  diff: {
    old: Compared;
    new: Compared;
    step: unknown;
    by: string;
    parts: { name: string | null; change_ns: number }[];
    work: { old_names: string[]; new_names: string[]; origin: string | null; change_ns: number }[];
    findings: { status: string; message: string }[];
  };
  headlines: string[];
  short_names: [string, string][];
  flames: [Record<string, Flame>, Record<string, Flame>];
}
