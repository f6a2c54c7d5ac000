//! Files as people save them, repositories as they have them, input past the limits, and text that
//! must stay text.

use serde_json::{Value, json};

use crate::helpers::flow_in;
use crate::oversized;
use crate::support::*;

/// A way in which an editor may save a text file.
#[derive(Clone, Copy)]
enum SavedAs {
    Utf16BigEndian,
    Utf16LittleEndianWithCrlf,
    Utf8WithByteOrderMark,
    Utf8WithCrlf,
}

impl SavedAs {
    const ALL: [Self; 4] = [
        Self::Utf16BigEndian,
        Self::Utf16LittleEndianWithCrlf,
        Self::Utf8WithByteOrderMark,
        Self::Utf8WithCrlf,
    ];

    fn encode(self, text: &str) -> Vec<u8> {
        let marked = format!("\u{feff}{text}");
        match self {
            Self::Utf16BigEndian => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf16LittleEndianWithCrlf => {
                let windows = marked.replace('\n', "\r\n");
                windows.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Self::Utf8WithByteOrderMark => marked.into(),
            Self::Utf8WithCrlf => text.replace('\n', "\r\n").into(),
        }
    }
}

#[test]
fn every_kind_of_file_is_read_however_it_was_saved() {
    let workflow = r#"---
x-bot: &bot
  agent: writer
inputs:
  text: {}
phases:
  a:
    <<: *bot
    prompt_file: مهمة.md
  b:
    workers: [*bot]
    queue:
      dir: tasks
...
"#;
    let config = r#"# 설정
harnesses:
  echo:
    command: [cat]
agents:
  writer: echo
"#;
    let files = [
        ("flow.yaml", workflow),
        ("../state/config.yaml", config),
        ("مهمة.md", "Привет,\n{{inputs.text}}"),
        ("input.txt", "世界\n👩‍💻"),
        (
            "tasks/pending/a.json",
            "{ // a comment\n \"summary\": \"Café\", /* another */ \"files\": [\"a\",],\n}",
        ),
        ("tasks/pending/b.md", "---\nid: second\n---\n# Naïve\n"),
    ];
    for saved_as in SavedAs::ALL {
        let project = Project::new();
        for (path, text) in files {
            project.write(path, saved_as.encode(text));
        }
        let run = project
            .flow(&["run", "text=@input.txt", "--json"])
            .exits(0)
            .json();
        let tasks = &run["phases"]["b"]["output"]["tasks"];
        assert_eq!(run["phases"]["a"]["output"], "Привет,\n世界\n👩‍💻");
        assert_eq!(tasks[0]["summary"], "Café");
        assert_eq!(tasks[1]["id"], "second");
        assert_eq!(tasks[1]["summary"], "Naïve");
    }
}

#[test]
fn json_may_have_comments_wherever_it_is_read() {
    let project = Project::new();
    let workflow = r#"{ // a comment
      "inputs": {"list": {"type": "array"}, "globs": {"type": "array"}, "size": {"options": ["S", "L"]}, "word": {}},
      "phases": {"a": {"workers": [{"agent": "bot"}], "queue": {"dir": "tasks"}}},
      "outputs": {"all": "[inputs.list, inputs.globs, inputs.size, inputs.word]"},
    }"#;
    project
        .agent("bot", "touch made; echo done")
        .write("flow.jsonc", workflow)
        .write("size", "L\n");
    project.write("tasks/pending/a.jsonc", "{ /* why */ \"summary\": \"A\" }");
    project.write("list", "[1, // one\n \"a,]\",\n]");
    let utf16_with_no_mark: Vec<_> = "été".encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write("word", utf16_with_no_mark);
    let inputs = [
        "run",
        "list=@list",
        "globs=['a/*', 'b/*/c']",
        "size=@size",
        "word=@word",
        "--json",
    ];
    let run = project.flow(&inputs).exits(0).json();
    assert_eq!(
        run["outputs"]["all"],
        json!([[1, "a,]"], ["a/*", "b/*/c"], "L", "été"])
    );
    assert_eq!(project.trays(), "complete: a.jsonc");
}

#[test]
fn a_script_saved_with_crlf_is_told_by_its_carriage_return() {
    let project = Project::new();
    project.program("windows", "");
    project.write("../bin/windows", "#!/bin/sh\r\ntrue\r\n");
    let workflow = r#"
harnesses:
  h:
    command: [windows]
phases:
  a:
    agent: h
    prompt: x
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["phases"]["a"]["error"], "carriage return");
}

#[test]
fn a_workflow_that_is_given_as_a_test_file_is_named_as_one() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    prompt: x
"#;
    project.workflow(workflow);
    project
        .flow(&["test", "flow.yaml"])
        .exits(2)
        .says("is a workflow");
}

#[test]
fn a_comma_that_cuts_a_prompt_short_in_flow_style_is_pointed_out() {
    let project = Project::new();
    project
        .workflow("phases: {a: {prompt: Fix it, then test it}}")
        .flow(&["validate"])
        .exits(2)
        .says("comma");
}

#[test]
fn a_run_from_a_subfolder_says_that_phases_run_at_the_root() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: 'true'
"#;
    project.write("sub/flow.yaml", workflow);
    let ran = flow_in(&project, &project.dir.join("sub"), &["run"]);
    ran.exits(0).says("phases run at the root");
}

/// A workflow with a mistake, `zz`, after characters that are two columns wide. Flow style puts
/// both on one line.
const WIDE_CHARACTERS: &str = "# é\nphases:\n  a: {run: 赤い花, needs: zz}\n";

#[test]
fn a_place_is_right_after_wide_characters_however_the_file_was_saved() {
    let project = Project::without_git();
    for saved_as in SavedAs::ALL {
        let found = project
            .write("flow.yaml", saved_as.encode(WIDE_CHARACTERS))
            .flow(&["validate", "--json"])
            .exits(2)
            .json();
        assert_eq!(found["diagnostics"][0]["line"], 3);
        assert_eq!(found["diagnostics"][0]["column"], 24);
    }
}

#[test]
fn the_underline_of_a_mistake_lines_up_after_wide_characters() {
    let project = Project::without_git();
    project.write("flow.yaml", SavedAs::Utf8WithCrlf.encode(WIDE_CHARACTERS));
    let drawn = project.flow(&["validate"]).stderr;
    let mut lines = drawn.lines().skip_while(|line| !line.contains("赤い花"));
    let width_before =
        |line: &str, mark| console::measure_text_width(line.split_once(mark).unwrap().0);
    assert_eq!(
        width_before(lines.next().unwrap(), "zz"),
        width_before(lines.next().unwrap(), "──"),
        "{drawn}"
    );
}

#[test]
fn a_file_that_is_not_utf_8_is_refused_with_its_line() {
    let project = Project::without_git();
    project
        .write("flow.yaml", b"phases:\n  a:\n    run: caf\xe9")
        .flow(&["validate"])
        .exits(2)
        .says("line 3 is not valid UTF-8");
}

#[test]
fn a_missing_workflow_file_is_refused() {
    let project = Project::without_git();
    project
        .flow(&["validate", "gone.yaml"])
        .exits(2)
        .says("no such file");
}

const TWO_BRANCHES: &str = r#"
harnesses:
  own:
    command: ["./my agent.sh"]
phases:
  left:
    agent: own
    prompt: x
    check: test -e left
  right:
    run: echo right >"é right"
  both:
    needs: [left, right]
    run: cat left "é right" README
"#;

#[test]
fn a_run_works_from_every_kind_of_checkout() {
    let project = Project::new();
    project
        .program("../project/my agent.sh", "echo left >left; echo done")
        .workflow(TWO_BRANCHES)
        .write("sub dir/x", "")
        .commit();
    let origin = format!("file://{}", project.dir.display());
    project.git(&["clone", "-q", "--depth=1", &origin, "../clone à plat"]);
    project.git(&["worktree", "add", "-q", "-b", "linked", "../liée 1"]);
    project.git(&["worktree", "add", "-q", "--detach", "../détachée"]);
    for (dir, land) in [
        ("project/sub dir", "merge"),
        ("clone à plat", "merge"),
        ("liée 1/sub dir", "merge"),
        ("détachée", "branch"),
    ] {
        let dir = project.root.join(dir);
        let mut command = project.command(FLOW);
        command
            .current_dir(&dir)
            .env("FLOW_HOME", project.root.join("état d'âme"))
            .args(["run", "--json", "--land", land]);
        let run = Running::start(&mut command).finish().exits(0).json();
        assert_eq!(run["phases"]["both"]["output"], "left\nright\nhello");
        let git = |args: &[&str]| project.git(&[&["-C", dir.to_str().unwrap()], args].concat());
        let is_merged = git(&["rev-parse", "HEAD"]) == run["commit"];
        assert_eq!(is_merged, land == "merge");
        assert_eq!(git(&["status", "--short"]), "");
    }
}

#[test]
#[ignore = "needs Git LFS"]
fn files_in_git_lfs_are_whole_in_worktrees_and_pointers_in_commits() {
    let project = Project::new();
    project.real_tool("git-lfs");
    project.git(&["lfs", "install", "--local"]);
    project.git(&["lfs", "track", "*.bin"]);
    project.write("old.bin", "old bytes").commit();
    let workflow = r#"
land: merge
phases:
  a:
    run: cat old.bin >new.bin
  b:
    run: touch b
  c:
    needs: [a, b]
    run: cat new.bin
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["c"]["output"], "old bytes");
    assert_eq!(project.read("new.bin"), "old bytes");
    assert_has(project.show(&run["commit"], "new.bin"), "oid sha256:");
}

#[test]
fn what_is_past_a_limit_is_refused_by_name_in_bounded_memory() {
    for case in oversized::all() {
        if case.is_slow_unoptimised {
            continue;
        }
        let project = case.project();
        let mut command = project.command("sh");
        let (_, megabytes, code) =
            measure(command.args(["-c", r#"exec "$0" run >"$NOTES/said" 2>&1"#, FLOW]));
        assert_has(
            format!("{}: {}", case.name, project.note("said")),
            case.words,
        );
        assert_eq!(code, Some(case.code), "{}", case.name);
        assert!(megabytes < 512.0, "{}: {megabytes} MB", case.name);
    }
}

/// Text that would have an effect if taken for a flag, a shell word, an escape, a ref or a
/// template.
const HOSTILE: &str = "--output=oops $(touch oops) `touch oops` \u{1b}]0;owned\u{7} \u{202e}../..@{x} \"'\\ <b>\n# {{run.id}}";

#[test]
fn what_users_and_agents_write_stays_text_in_commits_refs_arguments_and_the_terminal() {
    let project = Project::new();
    project.write("../hostile", HOSTILE);
    let script = r#"case $1 in -*) note first flag ;; *) note first text ;; esac
        touch -- "--$FLOW_ROLE"
        cat "$NOTES/../hostile""#;
    project.program("bot", script);
    let workflow = json!({
        "name": HOSTILE,
        "inputs": { "text": {} },
        "harnesses": { "bot": { "command": ["bot", "{{prompt}}"] } },
        "phases": {
            "say": { "agent": "bot", "prompt": "{{inputs.text}}", "description": HOSTILE },
            "name": { "needs": "say", "run": "touch named", "message": "{{phases.say.output}}" },
            "swarm": {
                "workers": [{ "agent": "bot" }],
                "queue": { "tasks": [{ "summary": HOSTILE, "group": HOSTILE }] },
            },
        },
    });
    let ran = project
        .workflow(&workflow.to_string())
        .flow(&["run", "text=@../hostile", "--json"])
        .exits(0);
    let run: Value = ran.json();
    assert_eq!(run["phases"]["say"]["output"], HOSTILE);
    assert_eq!(
        project.files(&run["branch"]),
        ["--agent", "--worker", "named"]
    );
    assert_eq!(project.lines("first"), ["text", "text"]);
    let messages = project.git(&["log", "--glob=refs/flow/*", "--format=%B"]);
    assert_has(&messages, "--output=oops $(touch oops)");
    let views = [
        &["view"][..],
        &["list"],
        &["logs"],
        &["tasks"],
        &["graph"],
        &["run", "text=@../hostile", "--dry-run"],
    ];
    let monitor = project
        .flow(&["monitor", run["id"].as_str().unwrap(), "--once"])
        .all();
    let mut outputs = vec![monitor, ran.stderr, messages];
    for args in views {
        outputs.push(project.flow(args).exits(0).all());
    }
    for shown in outputs {
        assert!(!shown.contains(['\u{1b}', '\u{7}', '\u{202e}']), "{shown}");
    }
    assert!(!project.dir.join("oops").exists());
}

const BRANCH_FROM_INPUT: &str = r#"
inputs:
  text: {}
land:
  branch: '{{inputs.text}}'
phases:
  a:
    run: touch a
"#;

#[test]
fn a_branch_name_that_looks_like_a_flag_is_refused() {
    let project = Project::new();
    project.workflow(BRANCH_FROM_INPUT);
    project
        .flow(&["run", "text=--force"])
        .exits(2)
        .says("branch's name");
}

#[test]
fn a_base_that_looks_like_a_flag_is_refused() {
    let project = Project::new();
    project.workflow(BRANCH_FROM_INPUT);
    project
        .flow(&["run", "text=x", "--base=--all"])
        .exits(2)
        .says("not a commit");
}
