// The types that are used only inside the page.

type Listener = (event: Event) => void;
/**
 * An element's properties. `key` matches it with the same element of the last drawing, `style` is set through the
 * CSSOM, and a name that starts with `on` is a listener. The rest are attributes.
 */
type Props = Record<string, string | number | boolean | null | undefined | Listener | Record<string, string>>;
/** The description of an element, which `patch` turns into a real one. */
interface VirtualNode {
  tag: string;
  props: Props;
  children: (VirtualNode | string)[];
}
/** What an element can hold. False, null, undefined and empty strings draw nothing, and lists are flattened. */
type Content = VirtualNode | string | number | false | null | undefined | Content[];

/** Describes a view from data that has been loaded. It is called at each drawing, so it sees what was typed since. */
type Render = () => Content;
interface View {
  title: string;
  /** The project that the view is about, if that may not be the server's own. */
  project?: ProjectName;
  runStatus?: string;
  render: (concerns: Concern[]) => Content;
}
interface FrameParts {
  view: View;
  content: Content;
  surroundings: Surroundings | null;
  concernCount: number;
  refreshProblem: string;
}
/** What each view of a run is given. */
interface RunContext {
  board: Board;
  /** The names to which a resume can give another model. */
  agents: string[];
  query: URLSearchParams;
  /** The part of the URL's path after the view's name. */
  rest: string;
}

/** What the user is told about their last action. */
interface Message {
  text: string;
  /** The form whose action was refused. */
  refusedForm?: string;
  /** Whether that form is on the page, and shows the message itself. */
  isShownInForm?: boolean;
  /** The message holds only while its run has this status. */
  runStatus?: string;
}

interface FieldOptions {
  label: string;
  hint?: string | null;
  tag?: "input" | "textarea";
  /** What it holds until the user changes it. */
  initial?: string;
  /** With these, the field is a select. */
  choices?: string[];
  props?: Props;
}

type Layout = "unified" | "side-by-side";
interface FileState {
  isOpen: boolean;
  isLoading: boolean;
  lines: Line[];
  /** How many lines are still to be fetched. It is undefined until the first have been. */
  later?: number;
  isWhole?: boolean;
  problem?: string;
  drawn?: { version: string; node: VirtualNode };
}
interface LineHandlers {
  /** Is called when a line's number is clicked. */
  choose: (line: Line) => void;
  /** The findings and comments that stand below a line. */
  below: (line: Line) => Content;
}
interface LinePlace {
  path: string;
  line: number;
  isRemoved: boolean;
  scope: string;
  text: string;
}
interface LineComment {
  place: LinePlace;
  text: string;
}
