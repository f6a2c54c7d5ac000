use std::fs;

use tempfile::TempDir;

use super::*;
use crate::base::damaged_text;
use crate::language::compile::Name;
use crate::loading::built_in;

/// It marks the cursor in the tests' texts.
const CURSOR: char = '‸';

const PLAN: &str = r#"
inputs:
  goal: { description: What to build }
agents:
  coder: claude:opus
phases:
  plan:
    prompt: Plan.
    output_schema:
      type: object
      properties:
        title: { type: string, description: One line }
        tasks:
          type: array
          items: { type: object, properties: { file: { type: string } } }
  run-tests: { run: "true" }
  later: { needs: build, run: "true" }
  build:
    needs: [plan, run-tests]
"#;

const CALLEE: &str = "
inputs:
  depth: { type: integer, default: 1 }
agents:
  judge: auto
phases:
  look: { prompt: Look., agent: judge }
outputs:
  verdict: phases.look.output
";

struct Editor {
    _scratch: TempDir,
    root: PathBuf,
    files: OpenFiles,
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.unwrap().block_on(work)
}

impl Editor {
    fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::write(root.join("callee.yaml"), CALLEE).unwrap();
        let home = Home::new(root.join("state"), root.join("config.yaml"));
        let files = OpenFiles::new(home, &root);
        Self {
            _scratch: scratch,
            root,
            files,
        }
    }

    /// Gives the file's path, and the offset of the cursor.
    fn open(&mut self, name: &str, text: &str) -> (PathBuf, usize) {
        let path = self.root.join(name);
        self.files.set_text(&path, &text.replace(CURSOR, ""));
        block_on(self.files.check());
        (path, text.find(CURSOR).unwrap_or(0))
    }

    /// The text of each completion, with a space between them.
    fn offers(&mut self, name: &str, text: &str) -> String {
        let (path, offset) = self.open(name, text);
        let completions = block_on(self.files.completions(&path, offset));
        let texts: Vec<_> = completions.iter().map(|it| it.text.trim()).collect();
        texts.join(" ")
    }

    fn meaning(&mut self, name: &str, text: &str) -> Option<Name> {
        let (path, offset) = self.open(name, text);
        Some(block_on(self.files.meaning(&path, offset))?.0)
    }

    /// The file's name and the rest of the line, at the definition of the word at the cursor.
    fn definition(&mut self, name: &str, text: &str) -> String {
        let place = self.meaning(name, text).unwrap().declared.unwrap();
        let line = place.source.text[place.span.start..].trim().lines().next();
        let file = place.source.path.file_name().unwrap().to_string_lossy();
        format!("{file} {}", line.unwrap())
    }

    fn messages(&self) -> Vec<String> {
        let diagnostics = self.files.diagnostics().into_iter();
        diagnostics
            .map(|it| it.diagnostic.message.clone())
            .collect()
    }
}

/// The completions in the phase `build` of [`PLAN`], which goes on with these lines.
fn offers_in_build(lines: &str) -> String {
    let indented: String = lines.lines().map(|line| format!("    {line}\n")).collect();
    let text = format!("{PLAN}{indented}  last: {{ run: x }}\n");
    Editor::new().offers("flow.yaml", &text)
}

#[test]
fn the_fields_of_an_output_are_completed_however_little_is_typed() {
    for lines in [
        r#"prompt: "{{phases.plan.output.‸}}""#,
        r#"prompt: "{{phases.plan.output.ti‸}} and more""#,
        r#"prompt: "{{phases.plan.output.‸""#,
        r#"prompt: "{{phases.plan.output.‸"#,
        r#"prompt: '{{ phases.plan.output.t‸ and {{inputs.goal}}'"#,
        "prompt: Don't do {{phases.plan.output.‸",
        "prompt: |\n  é {{#if inputs.goal}}\n  {{#if (eq phases.plan.output.‸\n  more",
        "prompt: >\n  folded\n  {{#each phases.plan.output.‸}}",
        "prompt: |\n  {{#with phases.plan.output}}{{this.‸}}{{/with}} {{#broken",
        "prompt: x\nenv: { A: \"{{phases.plan.output.‸",
        "run: [echo, \"{{phases.plan.output.‸",
        "run: x\nif: phases.plan.output.‸",
        "run: x\nif: size(phases.plan.output.‸",
        "run: x\nif: \"inputs.goal == '' ? phases.plan.output.‸\"",
        "run: x\nif: has(phases.plan.output.t‸) && ",
        "run: x\nfor_each: phases.plan.output.‸",
        "run: x\nif: phases.plan.output.‸\ndescription: not: valid",
    ] {
        assert_eq!(offers_in_build(lines), "title tasks", "{lines}");
    }
}

#[test]
fn an_element_has_the_fields_of_its_list() {
    for lines in [
        "for_each: phases.plan.output.tasks\nprompt: '{{item.‸}}'",
        "for_each: phases.plan.output.tasks\nas: job\nprompt: '{{job.‸}}'",
        "prompt: '{{#each phases.plan.output.tasks as |task|}}{{task.‸'",
        "run: x\nif: phases.plan.output.tasks.exists(task, task.‸",
    ] {
        assert_eq!(offers_in_build(lines), "file", "{lines}");
    }
}

#[test]
fn only_what_exists_at_the_cursor_is_offered() {
    for (lines, expected) in [
        ("prompt: '{{‸}}'", "inputs phases run"),
        (
            "for_each: [a]\nprompt: '{{‸}}'",
            "index item inputs phases run",
        ),
        ("prompt: '{{inputs.‸}}'", "goal"),
        ("prompt: x\nmax_rounds: '{{inputs.‸'", "goal"),
        ("prompt: '{{phases.‸}}'", "plan run-tests"),
        ("run: x\nif: phases.‸", "plan ['run-tests']"),
        ("run: x\nif: 'phases.‸'", r#"plan ["run-tests"]"#),
        (
            "run: x\nif: phases.plan.status == '‸'",
            "succeeded failed skipped blocked",
        ),
        ("prompt: x\ncontinue: ‸", "plan run-tests"),
        ("prompt: x\nif_needs: ‸", "succeeded failed ended"),
        ("prompt: x\npropagate: ‸", "true false"),
        ("prompt: x\nrepeat:\n  ‸", "until: max:"),
        ("prompt: x\nrepeat: { max: 3, ‸ }", "until:"),
        ("uses: ./callee.yaml\nwith:\n  ‸", "depth:"),
        ("uses: ./callee.yaml\nagents: { j‸: coder }", "judge"),
        ("uses: ‸", "task bugfix best-of swarm feature review"),
        ("prompt: phases.‸", ""),
        ("prompt: |\n  ‸", ""),
        ("run: echo {{phases.‸}}", ""),
        ("prompt: x # {{phases.‸", ""),
    ] {
        assert_eq!(offers_in_build(lines), expected, "{lines}");
    }
}

#[test]
fn keys_agents_and_needs_are_completed() {
    let keys = offers_in_build("prompt: x\nche‸");
    assert!(
        keys.contains("check: review:") && !keys.contains("needs: if_needs"),
        "{keys}"
    );
    for lines in [
        "agent: ‸",
        "agent: [codex, ‸",
        "review:\n  candidates:\n    - ‸",
    ] {
        let agents = offers_in_build(&format!("prompt: x\n{lines}"));
        assert!(agents.contains("coder auto claude"), "{lines}: {agents}");
    }
    for needs in ["[plan, ‸]", "[plan, ‸", "\n      - plan\n      - ‸"] {
        let text = PLAN.replace("[plan, run-tests]", needs) + "    run: x\n";
        assert_eq!(Editor::new().offers("flow.yaml", &text), "run-tests later");
    }
    assert_eq!(
        Editor::new().offers("flow.yaml", "land: ‸"),
        "branch merge pr"
    );
    assert!(Editor::new().offers("flow.yaml", "‸").contains("phases:"));
}

#[test]
fn json_is_completed_though_a_comma_or_a_bracket_is_missing() {
    let start = "{\n  // a comment\n  \"inputs\": {\"goal\": {}},\n  \"phases\": {\"a\": {\n";
    for (rest, expected) in [
        ("\"prompt\": \"{{inputs.‸\"\n}}}", "goal"),
        ("\"prompt\": \"{{inputs.‸\n\"retries\": 1}}}", "goal"),
        ("\"prompt\": \"{{inputs.‸", "goal"),
        ("\"repeat\": {\"max\": 1, \"‸\"}}}}", "until"),
        ("\"allow_failure\": ‸}}}", "true false \"rejected\""),
        ("\"allow_failure\": \"‸\"}}}", "rejected"),
        ("\"repeat\": {\"max\": 1, ‸}}}}", "\"until\":"),
    ] {
        let offered = Editor::new().offers("flow.json", &format!("{start}{rest}"));
        assert_eq!(offered, expected, "{rest}");
    }
}

#[test]
fn a_prompt_file_has_the_names_of_the_phase_that_uses_it() {
    let mut editor = Editor::new();
    let workflow = format!("{PLAN}    prompt_file: prompts/build.md\n");
    fs::write(editor.root.join("flow.yaml"), workflow).unwrap();
    editor.open("prompts/build.md", "{{> ./part.md}}");
    let text = "{{#if inputs.goal}}\n{{phases.plan.output.‸";
    assert_eq!(editor.offers("prompts/part.md", text), "title tasks");
    assert_eq!(editor.messages(), ["this tag is never closed with `}}`"]);
    let include = editor.definition("prompts/build.md", "{{> ./pa‸rt.md}}");
    assert_eq!(include, "part.md {{#if inputs.goal}}");
    assert_eq!(editor.offers("notes.md", "{{phases.‸"), "");
}

#[test]
fn a_name_leads_to_its_declaration() {
    let call = "uses: ./callee.yaml\n    with: { depth: 2 }\n  use:\n    needs: build\n    agent: coder\n    \
                prompt: '{{phases.build.output.verdict}} {{phases.plan.output.title}} {{inputs.goal}}'";
    let text = format!("{PLAN}    {call}");
    for (at, expected) in [
        ("needs: bu", "flow.yaml build:"),
        ("agent: c", "flow.yaml coder: claude:opus"),
        ("{{phases.pl", "flow.yaml plan:"),
        (
            "output.ti",
            "flow.yaml title: { type: string, description: One line }",
        ),
        (
            "inputs.go",
            "flow.yaml goal: { description: What to build }",
        ),
        ("output.ver", "callee.yaml verdict: phases.look.output"),
        (
            "with: { de",
            "callee.yaml depth: { type: integer, default: 1 }",
        ),
        ("uses: ./cal", "callee.yaml inputs:"),
    ] {
        let text = text.replacen(at, &format!("{at}{CURSOR}"), 1);
        assert_eq!(Editor::new().definition("flow.yaml", &text), expected);
    }
    let on_one_line = r#"{"phases": {"b": {"needs": "‸a", "run": "x"}, "a": {"run": "y"}}}"#;
    let found = Editor::new().definition("flow.json", on_one_line);
    assert_eq!(found, r#"flow.json "a": {"run": "y"}}}"#);
}

#[test]
fn a_test_names_the_inputs_and_phases_of_its_workflow() {
    let mut editor = Editor::new();
    let workflow = format!("{PLAN}    uses: ./callee.yaml\n");
    fs::write(editor.root.join("flow.yaml"), workflow).unwrap();
    let test = |line: &str| format!("tests:\n  - name: a\n    {line}\n");
    let mut offers = |line: &str| editor.offers("flow.test.yaml", &test(line));
    assert_eq!(offers("inputs: { ‸ }"), "goal:");
    assert_eq!(offers("replies: [{ phase: build/‸ }]"), "look");
    assert_eq!(offers("answers: { ‸: yes }"), "plan run-tests build later");
    let text = test("expect: { phases: { build/lo‸ok: {} } }");
    let found = editor.definition("flow.test.yaml", &text);
    assert_eq!(found, "callee.yaml look: { prompt: Look., agent: judge }");
}

#[test]
fn keys_and_flows_own_fields_are_described() {
    let describe = |line: &str| {
        let name = Editor::new().meaning("flow.yaml", &format!("{PLAN}    {line}"));
        name.unwrap().description.unwrap()
    };
    assert!(describe("pro‸mpt: x").starts_with("What to ask the agent."));
    let status = describe("prompt: '{{phases.plan.sta‸tus}}'");
    assert!(status.starts_with("How the phase ended. It is one of `succeeded`"));
}

#[test]
fn each_fix_leaves_a_valid_file() {
    let start = "inputs: { goal: {} }\nagents: { coder: auto }\nphases:\n  \
                 one: { run: x, output_schema: { properties: { count: {} } } }\n  \
                 two: { run: x, output_schema: { properties: { counts: {} } } }\n";
    for (wrong, right) in [
        ("  a: { promt: x }", "  a: { prompt: x }"),
        (
            "  a: { run: x, depends_on: one }",
            "  a: { run: x, needs: one }",
        ),
        (
            "  a: { run: x, needs: [one, twoo] }",
            "  a: { run: x, needs: [one, two] }",
        ),
        (
            "  a: { prompt: x, agent: codr }",
            "  a: { prompt: x, agent: coder }",
        ),
        (
            "  a: { prompt: x, agent: 'claud:claude' }",
            "  a: { prompt: x, agent: 'claude:claude' }",
        ),
        (
            "  a: { prompt: 'é {{goal}}' }",
            "  a: { prompt: 'é {{inputs.goal}}' }",
        ),
        (
            "  a: { run: x, if: \"'input.goal' != input.goal\" }",
            "  a: { run: x, if: \"'input.goal' != inputs.goal\" }",
        ),
        (
            "  a: { ask: '{{!-- {{x}} {{inputs.gaol}} --}} {{inputs.gaol}}' }",
            "  a: { ask: '{{!-- {{x}} {{inputs.gaol}} --}} {{inputs.goal}}' }",
        ),
        (
            "  a: { uses: ./calee.yaml }",
            "  a: { uses: ./callee.yaml }",
        ),
        (
            "  a:\n    prompt: {{inputs.goal}}",
            "  a:\n    prompt: \"{{inputs.goal}}\"",
        ),
        (
            "  a: { run: x, needs: [one, two], if: phases.one.output.count > phases.two.output.count }",
            "  a: { run: x, needs: [one, two], if: phases.one.output.count > phases.two.output.counts }",
        ),
        (
            "  a: { ask: '{{phases.one}}' }",
            "  a: { needs: [one], ask: '{{phases.one}}' }",
        ),
        (
            "  a:\n    ask: '{{phases.one}}'",
            "  a:\n    needs: [one]\n    ask: '{{phases.one}}'",
        ),
        (
            "  a: { needs: two, ask: '{{phases.one}}' }",
            "  a: { needs: [two, one], ask: '{{phases.one}}' }",
        ),
        (
            "  a:\n    needs:\n      - two\n    ask: '{{phases.one}}'",
            "  a:\n    needs:\n      - one\n      - two\n    ask: '{{phases.one}}'",
        ),
        (
            "  a: {\n    \"ask\": \"{{phases.one}}\" }",
            "  a: {\n    \"needs\": [\"one\"],\n    \"ask\": \"{{phases.one}}\" }",
        ),
    ] {
        let mut editor = Editor::new();
        let mut text = format!("{start}{wrong}");
        editor.open("flow.yaml", &text);
        let fix = editor.files.diagnostics()[0]
            .diagnostic
            .fix
            .clone()
            .expect(wrong);
        text.replace_range(fix.place.span.start..fix.place.span.end(), &fix.replacement);
        assert_eq!(text, format!("{start}{right}"));
        editor.open("flow.yaml", &text);
        assert_eq!(editor.messages(), [""; 0], "{right}");
    }
}

#[test]
fn no_fix_is_offered_that_would_reach_other_phases_or_break_the_file() {
    for phase in [
        "a: { needs: &shared [two], ask: '{{phases.one}}' }",
        "a: &shared { ask: '{{phases.one}}' }",
        "a:\n    needs: >-\n      two\n    ask: '{{phases.one}}'",
        "a: { needs: a-b, run: x, if: phases.a_b.exit_code == 0 }",
        "a: { prompt_file: a 1.md }",
    ] {
        let mut editor = Editor::new();
        fs::write(editor.root.join("a #1.md"), "x").unwrap();
        let others = "one: { run: x }\n  two: { run: x }\n  a-b: { run: x }";
        editor.open("flow.yaml", &format!("phases:\n  {others}\n  {phase}"));
        assert!(
            editor.files.diagnostics()[0].diagnostic.fix.is_none(),
            "{phase}"
        );
    }
}

#[test]
fn a_mistake_that_only_one_reader_of_a_prompt_has_is_marked() {
    let mut editor = Editor::new();
    for (name, input) in [("one.yaml", "goal"), ("two.yaml", "goals")] {
        let phases = "phases: { a: { prompt_file: shared.md } }";
        editor.open(name, &format!("inputs: {{ {input}: {{}} }}\n{phases}"));
    }
    editor.open("shared.md", "{{inputs.goal}} {{nonsense}}");
    let found = editor.files.diagnostics();
    let marks = found
        .iter()
        .map(|it| (it.diagnostic.message.as_str(), it.is_only_for_some_readers));
    let expected = [
        ("unknown name `nonsense`", false),
        ("unknown input `goal`", true),
    ];
    assert_eq!(Vec::from_iter(marks), expected);
}

#[test]
fn a_completion_keeps_the_subtraction_after_it() {
    let mut editor = Editor::new();
    let text = format!("{PLAN}    run: x\n    if: phases.plan.exit‸-1 == 0");
    let (path, offset) = editor.open("flow.yaml", &text);
    let completions = block_on(editor.files.completions(&path, offset));
    assert_eq!(completions[0].replaced.end(), offset);
}

#[test]
fn an_unsaved_edit_of_a_called_workflow_reaches_a_caller_that_is_not_open() {
    let mut editor = Editor::new();
    let caller = "phases: { a: { uses: ./callee.yaml } }\noutputs: { b: phases.a.output.verdict }";
    fs::write(editor.root.join("flow.yaml"), caller).unwrap();
    let (callee, _) = editor.open("callee.yaml", CALLEE);
    assert_eq!(editor.messages(), [""; 0]);
    editor.open("callee.yaml", &CALLEE.replace("verdict", "result"));
    assert_eq!(
        editor.messages(),
        ["`phases.a.output` has no field `verdict`"]
    );
    editor.files.close(&callee);
    block_on(editor.files.check());
    assert_eq!(editor.messages(), [""; 0]);
}

#[test]
fn the_files_of_other_tools_are_left_alone() {
    let mut editor = Editor::new();
    fs::write(editor.root.join("flow.yaml"), "phases: nonsense").unwrap();
    for name in [
        ".github/workflows/ci.yml",
        "config.test.json",
        "compose.yaml",
        "README.md",
    ] {
        let (path, _) = editor.open(name, "jobs: { a: {{b}} }");
        assert_eq!(editor.messages(), [""; 0], "{name}");
        assert!(editor.files.outline(&path).is_empty());
    }
    editor.open(
        "buildspec.yml",
        "version: 0.2\nphases:\n  build: { commands: [make] }",
    );
    editor.open("amplify.yml", "frontend:\n  phases:\n    build: { run: x }");
    assert_eq!(editor.messages(), [""; 0]);
}

#[test]
fn the_outline_nests_phases_and_survives_a_bad_line() {
    fn describe(symbols: &[Symbol]) -> String {
        let describe_one = |symbol: &Symbol| match &symbol.children[..] {
            [] => symbol.name.clone(),
            children => format!("{}({})", symbol.name, describe(children)),
        };
        symbols
            .iter()
            .map(describe_one)
            .collect::<Vec<_>>()
            .join(" ")
    }
    let mut editor = Editor::new();
    let text = format!("{PLAN}    description: not: valid\n    phases: {{ inner: {{ run: x }} }}");
    let (path, _) = editor.open("flow.yaml", &text);
    assert_eq!(
        describe(&editor.files.outline(&path)),
        "inputs(goal) agents(coder) phases(plan run-tests later build(inner))"
    );
}

proptest::proptest! {
    #![proptest_config(damaged_text::config(40))]

    #[test]
    fn any_place_in_a_damaged_workflow_can_be_asked_about(
        name in proptest::sample::select(Vec::from_iter(built_in::names())),
        edits in damaged_text::edits(),
        places in proptest::collection::vec(0.0..1.0, 4),
    ) {
        let mut editor = Editor::new();
        let text = damaged_text::apply(built_in::text(&built_in::path(name)).unwrap(), &edits);
        let (path, _) = editor.open("flow.yaml", &text);
        let text = editor.files.text(&path).unwrap_or_default();
        editor.files.outline(&path);
        for share in places {
            let offset = (text.len() as f64 * share) as usize;
            block_on(editor.files.meaning(&path, offset));
            for completion in block_on(editor.files.completions(&path, offset)) {
                let replaced = completion.replaced;
                assert!(text.get(replaced.start..replaced.end()).is_some());
            }
        }
    }
}
