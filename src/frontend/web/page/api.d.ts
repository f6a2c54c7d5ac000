// The types of the JSON that the server sends. Most are documented on the Rust types of the same names, in src/view/.

type Time = string;
/** A cost in the words of the command line. */
type Cost = string | null;

interface Page<T> {
  items: T[];
  earlier: number;
  later: number;
}
interface ProjectName {
  project: string;
  project_name: string;
}

interface ListedRun extends ProjectName {
  id: string;
  workflow: string;
  status: string;
  is_mocked: boolean;
  note: string;
  started_at: Time | null;
  ended_at: Time | null;
  calls: number | null;
  cost: Cost;
}
interface RunList extends Page<ListedRun> {
  total: string;
}
interface Concern {
  kind: string;
  run: string;
  workflow: string;
  project_name: string;
  is_mocked: boolean;
  text: string;
  dismissal_key: string | null;
}

interface CoolDown {
  harness: string;
  model: string | null;
  until: Time;
  message: string;
}
interface Machine {
  slots: string[];
  cap: number;
  has_waiting: boolean;
  cool_downs: CoolDown[];
}
interface Surroundings extends ProjectName {
  machine: Machine;
  concerns: Concern[];
}

type Span = [token: string, text: string];
type MarkdownNode =
  | string
  | { lines: Span[][] }
  | { kind: string; children: MarkdownNode[]; level?: number; start?: number; url?: string };

interface PhaseCard {
  path: string;
  name: string;
  status: string;
  progress: string | null;
  needs: string[];
  started_at: Time | null;
  ended_at: Time | null;
  cost: Cost;
  detail: string;
}
interface QuestionForm {
  step: string;
  heading: string;
  text: string;
  rendered: MarkdownNode[];
  options: string[];
  takes_text: boolean;
  note_use: string | null;
  default: string | null;
}
interface ActivityCard {
  name: string;
  health: string;
  state: string;
  model: string;
  call: number | null;
  since: Time | null;
  cost: Cost;
  last_output_at: Time | null;
  subject: string;
  round: number | null;
  activity: string;
}
interface SwarmCard {
  path: string;
  counts: [string, number][];
  groups: [string, number, number][];
  workers: ActivityCard[];
}
interface FeedItem {
  seq: number;
  at: Time;
  text: string;
  is_trouble: boolean;
}
interface Offers {
  stop: boolean;
  resume: boolean;
  larger_budget: Record<string, string>;
  starts_engine: boolean;
  request: "note" | "follow_up";
  revisions: { step: string; label: string }[];
}

/** The Rust type is `RunPage`. */
interface Board extends ProjectName {
  id: string;
  workflow: string;
  status: string;
  reason: string | null;
  pid: number | null;
  is_mocked: boolean;
  started_at: Time;
  ended_at: Time | null;
  cost: Cost;
  cost_limit: Cost;
  cost_usd: number | null;
  calls: number;
  seconds_worked: number;
  budget: { usd: number | null; calls: number; seconds: number | null };
  branch: string | null;
  merged_into: string | null;
  pr_url: string | null;
  caveats: string[];
  is_stopping: boolean;
  heals: number;
  phases: PhaseCard[];
  question_forms: QuestionForm[];
  swarms: SwarmCard[];
  actors: ActivityCard[];
  more_queued: number;
  errors: FeedItem[];
  feed: FeedItem[];
  notes: string[];
  offers: Offers;
}
interface RunValues {
  inputs: [string, string][];
  outputs: [string, string][];
}

interface PhasePage {
  phase: PhaseCard;
  task: TaskCard | null;
  children: PhaseCard[];
  error: string | null;
  output: string | null;
  rendered_output: MarkdownNode[] | null;
  retry_path: string | null;
  has_changes: boolean;
}

interface CallRow {
  id: number;
  path: string;
  label: string;
  role: string;
  round: number;
  model: string | null;
  runner: string | null;
  status: string;
  error: string | null;
  opened_at: Time;
  started_at: Time | null;
  ended_at: Time | null;
  cost: Cost;
  input_tokens: number;
  output_tokens: number;
}
interface CallPage extends CallRow {
  prompt: string;
  stderr: string | null;
}
interface Output {
  text: string;
  tail: { setup: number; log: number };
}
type ConversationEntry = { said: MarkdownNode[] } | { tools: string[] } | { notice: string } | { setup: string };

interface Finding {
  severity: string | null;
  file: string | null;
  line: number | null;
  message: string;
  mark: string | null;
}
interface Seat {
  status: string;
  model: string;
  persona: string | null;
  required: boolean;
  summary: string;
  findings: Finding[];
  calls: CallRow[];
}
interface Panel {
  path: string;
  label: string;
  round: number;
  verdict: string | null;
  is_sitting: boolean;
  reasons: string[];
  seats: Seat[];
}

interface TaskCard {
  id: string;
  status: string;
  phase: string;
  summary: string;
  group: string | null;
  depends_on: string[];
  attempts: number;
  worker: string | null;
  outcome: string | null;
  problem: string | null;
  caveats: { kind: string; message: string }[];
  cost: Cost;
}
interface WorkerRow {
  id: string;
  model: string;
  merged: number;
  rejected: number;
  errors: number;
  review_rounds: number;
  seconds: number;
  cost: Cost;
}
interface TaskBoard {
  path: string;
  progress: SwarmCard;
  columns: { status: string; tasks: Page<TaskCard> }[];
  workers: WorkerRow[];
}

interface PlacedFinding extends Finding {
  source: string;
  side: "old" | "new" | null;
}
interface ChangedFile {
  path: string;
  facts: string[];
  counts: { added: number; removed: number } | null;
  old_blob: string | null;
  new_blob: string | null;
  starts_folded: boolean;
  findings: PlacedFinding[];
}
interface ChangesPage {
  files: ChangedFile[];
  other_findings: PlacedFinding[];
  remarks: string[];
  parts: { path: string; label: string }[];
  rounds: number[];
}
interface Line {
  old: number | null;
  new: number | null;
  starts_hunk: boolean;
  spans: Span[];
  ending: string | null;
}
interface FileLines extends Page<Line> {
  is_whole: boolean;
}

interface HarnessCard {
  name: string;
  health: string;
  note: string | null;
  slots: number;
  cap: number | null;
  cool_downs: CoolDown[];
  calls: number;
  failed: number;
  unpriced: number;
  cost: Cost;
  last_failure: { at: Time; run: string; call: number; message: string } | null;
}

interface InputField {
  name: string;
  description: string | null;
  kind: string;
  default: string | null;
  options: string[];
}
interface StartForm {
  description: string | null;
  inputs: InputField[];
  agents: string[];
}
interface DryRun {
  text: string;
  notices: string[];
}

interface Rate {
  share: number;
  interval: [number, number];
  text: string;
}
interface Chart {
  headings: string[];
  rate_name: string;
  rows: { cells: string[]; rate: Rate | null }[];
  legend: string;
}
interface EvalPage {
  headline: string;
  chart: Chart;
  sentences: string[];
}
interface Figures<T> {
  figures: T;
  notices: string[];
}

interface Overrides {
  usd: string;
  calls: string;
  tokens: string;
  time: string;
  agents: Record<string, string>;
}
type Action =
  | { action: "answer"; step: string; value: string; note: string | null }
  | { action: "tell" | "continue"; text: string }
  | { action: "stop" }
  | { action: "resume"; only: string[]; overrides: Overrides }
  | { action: "cancel"; call: number };
