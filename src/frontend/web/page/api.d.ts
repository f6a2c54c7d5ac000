// The types of the JSON that the server sends. Most are documented on the Rust types of the same names, in src/view/.

type Time = string;
type Dollars = number | null;

interface Page<T> { items: T[]; earlier: number; later: number }

interface RunRow {
  id: string; workflow: string | null; project: string; status: string; reason: string | null; branch: string | null;
  started_at: Time | null; ended_at: Time | null; calls: number | null; cost_usd: Dollars;
}

interface CoolDown { harness: string; model: string | null; until: Time; message: string }
interface Surroundings { project: string; machine: { slots: string[]; cap: number; has_waiting: boolean; cool_downs: CoolDown[] } }

interface PhaseCard {
  path: string; status: string; needs: string[]; started_at: Time | null; ended_at: Time | null; cost_usd: Dollars; detail: string;
}
interface QuestionCard { step: string; phase: string; text: string; options: string[]; takes_text: boolean }
interface ActivityCard {
  name: string; health: string; state: string; model: string; call: number | null; since: Time | null; cost_usd: Dollars;
  last_output_at: Time | null; subject: string; round: number | null; activity: string;
}
interface SwarmCard { path: string; counts: [string, number][]; groups: [string, number, number][]; workers: ActivityCard[] }
interface FeedItem { seq: number; at: Time; text: string; is_trouble: boolean }

interface Board {
  id: string; workflow: string; project: string; status: string; reason: string | null; pid: number | null;
  started_at: Time; ended_at: Time | null; cost_usd: Dollars; unpriced_calls: number; calls: number; seconds_worked: number;
  budget: { usd: Dollars; calls: number; seconds: number | null };
  branch: string | null; merged_into: string | null; pr_url: string | null; caveats: string[]; is_stopping: boolean; heals: number;
  phases: PhaseCard[]; questions: QuestionCard[]; swarms: SwarmCard[]; actors: ActivityCard[]; more_queued: number; errors: FeedItem[]; feed: FeedItem[];
}

interface PhasePage { phase: PhaseCard; children: PhaseCard[]; error: string | null; output: string | null; has_changes: boolean }

interface CallRow {
  id: number; phase: string; role: string; round: number; model: string | null; runner: string | null; status: string; error: string | null;
  opened_at: Time; started_at: Time | null; ended_at: Time | null; cost_usd: Dollars; input_tokens: number; output_tokens: number;
}
interface CallPage extends CallRow { prompt: string; stderr: string | null }
interface Output { text: string; tail: { setup: number; log: number } }

interface Finding { severity: string | null; file: string | null; line: number | null; message: string }
interface Seat { verdict: string | null; model: string; summary: string; findings: Finding[]; calls: CallRow[] }
interface Panel { phase: string; round: number; verdict: string | null; seats: Seat[] }

interface TaskCard {
  id: string; phase: string; summary: string; group: string | null; depends_on: string[]; attempts: number; worker: string | null;
  outcome: string | null; problem: string | null; cost_usd: Dollars;
}
interface WorkerRow {
  id: string; model: string; merged: number; rejected: number; errors: number; review_rounds: number; seconds: number; cost_usd: Dollars;
}
interface TaskBoard { path: string; columns: { status: string; tasks: Page<TaskCard> }[]; workers: WorkerRow[] }

interface Diff { text: string; is_whole: boolean }

interface HarnessCard {
  name: string; health: string; note: string | null; slots: number; cap: number | null; cool_downs: CoolDown[];
  calls: number; failed: number; unpriced: number; cost_usd: Dollars;
  last_failure: { at: Time; run: string; call: number; message: string } | null;
}

type Action = { action: "answer"; step: string; value: string } | { action: "stop" | "resume" } | { action: "cancel"; call: number };

// The types below are used only inside the page.

type Listener = (event: Event) => void;
/**
 * An element's properties. `key` matches it with the same element of the last drawing, `style` is set through the CSSOM, and a name
 * that starts with `on` is a listener. The rest are attributes.
 */
type Props = Record<string, string | number | boolean | null | undefined | Listener | Record<string, string>>;
/** The description of an element, which `patch` turns into a real one. */
interface VirtualNode { tag: string; props: Props; children: (VirtualNode | string)[] }
/** What an element can hold. False, null, undefined and empty strings draw nothing, and lists are flattened. */
type Content = VirtualNode | string | number | false | null | undefined | Content[];

/** What each view of a run is given. `rest` is the part of the URL's path after the view's name. */
interface RunContext { board: Board; query: URLSearchParams; rest: string }
