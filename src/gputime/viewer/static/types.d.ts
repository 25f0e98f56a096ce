/** A process, a start and an end. */
type Place = [number, number, number];
type Span = [number, number];

interface Lane {
  id: string;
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
}
interface Label {
  name: string;
  short?: string;
  details?: string;
  bytes?: number;
  line?: string;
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
}
/** Kind, name, count and time. */
type Sum = [string, string, number, number];

interface Source {
  outline: Outline;
  overview: Frame;
  zoom?: (span: Span, bins: number, processes: Span) => Promise<Frame>;
  linked: (place: Place) => Promise<Piece[]>;
  summary: (span: Span) => Promise<Sum[]>;
  content: () => Promise<Content>;
  flames: () => Promise<{ lines?: Flame; ranges?: Flame }>;
}

interface Account {
  process: number;
  device: number | null;
  wall_ns: number;
  parts: Record<string, number>;
  host_waiting_ns: number | null;
  steady_state: { range: string | null; step_ns: number } | null;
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
interface Flame {
  name: string;
  ns: number;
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
    source_lines: unknown[] | null;
    counters: { kernels: { name: string; roofline: Roofline | null }[] } | null;
  };
  title: string;
  verdict: string[];
  about_ranks: string;
  short_names: [string, string][];
  longest: Record<"gpu" | "calls" | "ranges", [string, Place][]>;
  finding_places: (Place | null)[];
  finding_stakes: string[];
  histograms: [string, Span[]][];
}
