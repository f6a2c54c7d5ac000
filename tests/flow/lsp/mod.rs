//! `flow lsp`, through its protocol. `src/service/editing/tests.rs` has the cases of what it offers.

mod neovim;
mod same_as_validate;

use serde_json::{Value, json};

use crate::language_client::Editor;
use crate::support::*;

const VALID: &str = "inputs: { goal: {} }\nphases: { a: { prompt: '{{inputs.goal}}' } }\n";

fn editor(project: &Project) -> Editor {
    Editor::with_flow(project, json!({}))
}

fn messages(diagnostics: &[Value]) -> String {
    let messages = diagnostics.iter().map(|it| it["message"].as_str().unwrap());
    messages.collect::<Vec<_>>().join("\n")
}

#[test]
fn columns_are_counted_as_the_client_counts_them() {
    let project = Project::new();
    let line = "phases: { a: { prompt: 'é赤👩 {{inputs.gaol}}' } }";
    let before = line.split("gaol").next().unwrap();
    for (offered, agreed, column) in [
        (json!(null), "utf-16", before.encode_utf16().count()),
        (json!(["ebcdic", "utf-8"]), "utf-8", before.len()),
        (
            json!(["utf-32", "utf-16"]),
            "utf-32",
            before.chars().count(),
        ),
    ] {
        let mut editor = Editor::connect(&project, project.command(FLOW).arg("lsp"));
        let capabilities =
            editor.initialize(json!({ "general": { "positionEncodings": offered } }));
        assert_eq!(capabilities["positionEncoding"], agreed);
        let found = editor.open(
            "flow.yaml",
            &format!("inputs: {{ goal: {{}} }}\r\n{line}\r\n"),
        );
        let range = json!({
            "start": { "line": 1, "character": column },
            "end": { "line": 1, "character": column + 4 },
        });
        assert_eq!(found[0]["range"], range);
        let completions = editor.ask_at("completion", "flow.yaml", 1, column + 1);
        assert_eq!(
            completions[0]["textEdit"],
            json!({ "range": range, "newText": "goal" })
        );
    }
    let found = editor(&project).open("flow.yaml", "\u{feff}phasess: {}");
    assert_eq!(found[0]["range"]["start"]["character"], 1);
}

#[test]
fn a_fix_has_the_files_own_line_endings() {
    let project = Project::new();
    let mut editor = editor(&project);
    let found = editor.open(
        "flow.yaml",
        "phases:\r\n  a: { run: x }\r\n  b:\r\n    ask: '{{phases.a}}'\r\n",
    );
    let uri = editor.uri("flow.yaml");
    let params = json!({
        "textDocument": { "uri": uri },
        "range": found[0]["range"],
        "context": { "diagnostics": found },
    });
    let fixes = editor.ask("textDocument/codeAction", params);
    assert_eq!(
        fixes[0]["edit"]["changes"][&uri][0]["newText"],
        "needs: [a]\r\n    "
    );
}

#[test]
fn hover_definition_and_outline_have_the_protocols_form() {
    let project = Project::new();
    let mut editor = editor(&project);
    let text = "inputs:\n  goal:\n    description: Has ``` in it\nphases:\n  a:\n    uses: task\n    \
                with: { goal: '{{inputs.goal}}' }\n";
    assert_eq!(messages(&editor.open("flow.yaml", text)), "");
    assert_eq!(
        editor.ask_at("hover", "flow.yaml", 6, 30)["contents"]["value"],
        "````yaml\ngoal:\n  description: Has ``` in it\n````"
    );
    let in_built_in = editor.ask_at("definition", "flow.yaml", 6, 13);
    let copy = in_built_in["uri"].as_str().unwrap().replace("file://", "");
    let line = in_built_in["range"]["start"]["line"].as_u64().unwrap();
    let copied = std::fs::read_to_string(&copy).unwrap();
    assert_has(copied.lines().nth(line as usize).unwrap(), "goal:");

    let document = json!({ "textDocument": { "uri": editor.uri("flow.yaml") } });
    let phase = &editor.ask("textDocument/documentSymbol", document)[1]["children"][0];
    assert_eq!(phase["name"], "a");
    assert_eq!(phase["range"]["end"]["line"], 6);
    assert_eq!(editor.ask("shutdown", Value::Null), Value::Null);
    editor.notify("exit", Value::Null);
    assert_eq!(editor.leave(), Some(0));
    assert!(!std::path::Path::new(&copy).exists());
}

#[test]
fn edits_of_prompts_and_called_workflows_are_followed_saved_or_not() {
    let project = Project::new();
    let workflow = "inputs: { goal: {} }\nphases:\n  a: { prompt_file: a.md }\n  \
                    b: { uses: ./lib/b.yaml }\noutputs: { c: phases.b.output.c }";
    let callee = "phases: { b: { prompt_file: ../a.md } }\ninputs: { goal: { default: x } }\noutputs: { c: '1' }";
    project
        .write("a.md", "{{inputs.goal}}")
        .write("lib/b.yaml", callee);
    let watching = json!({ "didChangeWatchedFiles": { "dynamicRegistration": true } });
    let mut editor = Editor::with_flow(&project, json!({ "workspace": watching }));
    editor.receive(|message| message["method"] == "client/registerCapability");
    assert_eq!(messages(&editor.open("flow.yaml", workflow)), "");

    let found = editor.open("a.md", "Do this:\n{{inputs.gaol}}");
    assert_eq!(
        messages(&found),
        "unknown input `gaol`; did you mean `goal`?"
    );
    assert_eq!(
        found[0]["range"]["start"],
        json!({ "line": 1, "character": 9 })
    );
    let document = json!({ "textDocument": { "uri": editor.uri("a.md") } });
    editor.notify("textDocument/didClose", document);
    assert_eq!(messages(&editor.next_diagnostics("a.md")), "");

    project.write("lib/b.yaml", callee.replace("{ c:", "{ d:"));
    let change = json!({ "uri": editor.uri("lib/b.yaml"), "type": 2 });
    editor.notify(
        "workspace/didChangeWatchedFiles",
        json!({ "changes": [change] }),
    );
    assert_has(
        messages(&editor.next_diagnostics("flow.yaml")),
        "has no field `c`",
    );
}

#[test]
fn tests_and_the_project_file_are_checked_too() {
    let project = Project::new();
    project.workflow(VALID).project_file("check: make");
    let mut editor = editor(&project);
    let test = "tests: [{ name: x, replies: [{ phase: b, reply: y }] }]";
    assert_has(
        messages(&editor.open("flow.test.yaml", test)),
        "there is no phase `b`",
    );
    let found = editor.open(".flow/project.yaml", "chek: make");
    assert_eq!(
        messages(&found),
        "unknown key `chek`; did you mean `check`?"
    );
    assert!(
        editor
            .offers(".flow/project.yaml", 0, 2)
            .contains(&"workspace".to_owned())
    );
}

#[test]
fn it_fetches_and_runs_nothing() {
    let project = Project::new();
    std::fs::remove_file(project.root.join("bin/git")).unwrap();
    project.program("git", "note git \"$*\"");
    let mut editor = editor(&project);
    let text = "phases:\n  a:\n    uses: ../library//review.yaml@main\n";
    assert_has(messages(&editor.open("flow.yaml", text)), "run `flow lock`");
    assert_eq!(editor.ask_at("definition", "flow.yaml", 2, 15), Value::Null);
    assert_eq!(project.note("git"), "");
    assert_eq!(project.state.read_dir().unwrap().count(), 0);
}

#[test]
fn no_bad_message_ends_the_session() {
    let project = Project::new();
    let mut editor = Editor::connect(&project, project.command(FLOW).arg("lsp"));
    let code = |response: Value| response["error"]["code"].as_i64().unwrap();
    assert_eq!(
        code(editor.request("textDocument/hover", json!({}))),
        -32002
    );
    assert_eq!(code(editor.request("initialize", json!(7))), -32602);
    editor.initialize(json!({}));
    assert_eq!(code(editor.request("no/such", json!({}))), -32601);
    assert_eq!(
        code(editor.request("textDocument/hover", json!([]))),
        -32602
    );
    for (bytes, expected) in [
        (&b"Content-Length: 5\r\n\r\n{nope"[..], -32700),
        (b"Content-Length: 2\r\n\r\n\xff\xfe", -32700),
        (b"Content-Length: 2\r\n\r\n[]", -32600),
        (
            b"Content-Length: 3\r\n\r\n{\"longer than it says\": 1}",
            -32700,
        ),
    ] {
        editor.send_bytes(bytes);
        assert_eq!(code(editor.receive(|it| it["error"].is_object())), expected);
    }
    editor.send_bytes(
        b"Content-Length: 99999999999999999999\r\n\r\nContent-Length: 999999999999\r\n\r\n\xffjunk",
    );
    editor.notify("no/such", json!({}));
    editor.notify("textDocument/didChange", json!({ "textDocument": 1 }));
    editor.receive(|message| message["method"] == "window/logMessage");
    let unnamed = json!({ "uri": "untitled:1", "languageId": "yaml", "version": 1, "text": "" });
    editor.notify("textDocument/didOpen", json!({ "textDocument": unnamed }));

    assert_eq!(
        editor.ask_at("hover", "never-opened.yaml", 0, 0),
        Value::Null
    );
    assert_eq!(messages(&editor.open("flow.yaml", VALID)), "");
    assert_eq!(editor.ask_at("hover", "flow.yaml", 900, 900), Value::Null);
    assert_eq!(editor.offers("flow.yaml", 1, 34), ["goal"]);
    editor.send_bytes(b"Content-Length: 100\r\n\r\n{\"cut");
    assert_eq!(editor.leave(), Some(0));
}

#[test]
fn a_file_past_the_limits_or_one_that_would_block_is_a_diagnostic() {
    let project = Project::new();
    project.real_tool("mkfifo");
    assert!(
        project
            .command("mkfifo")
            .arg("pipe")
            .status()
            .unwrap()
            .success()
    );
    let mut editor = editor(&project);
    editor.open("flow.yaml", VALID);
    for (text, words) in [
        (
            format!("{VALID}#{}", "x".repeat(9 << 20)),
            "over the limit of 8 MiB",
        ),
        (format!("phases: {}", "[".repeat(5000)), "limit"),
        (
            "phases: { a: { prompt_file: pipe } }".to_owned(),
            "not an ordinary file",
        ),
        (
            "phases: { a: { prompt_file: /dev/stdin } }".to_owned(),
            "not an ordinary file",
        ),
    ] {
        assert_has(messages(&editor.change("flow.yaml", &text)), words);
        editor.ask_at("completion", "flow.yaml", 0, 12);
        assert_eq!(messages(&editor.change("flow.yaml", VALID)), "");
    }
}
