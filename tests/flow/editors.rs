//! What an editor makes of flow's files, through the real yaml-language-server.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::support::*;

/// The last release that runs on Node 20.
const SERVER: &str = "yaml-language-server@1.25.0";

/// The editor's side of a session with the language server.
struct Editor {
    server: Child,
    messages: Receiver<Value>,
    root: String,
}

impl Editor {
    fn start(project: &Project) -> Self {
        let mut command = Command::new("npx");
        command
            .args(["--yes", SERVER, "--stdio"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let (sender, messages) = channel();
        let mut output = BufReader::new(server.stdout.take().unwrap());
        std::thread::spawn(move || {
            while let Some(message) = read_message(&mut output) {
                let _ = sender.send(message);
            }
        });
        let mut editor = Self {
            server,
            messages,
            root: format!("file://{}", project.dir.display()),
        };
        let capabilities = json!({ "workspace": { "configuration": true } });
        editor.ask(
            "initialize",
            json!({ "processId": null, "rootUri": editor.root, "capabilities": capabilities }),
        );
        editor.send(json!({ "method": "initialized", "params": {} }));
        editor
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        write!(
            self.server.stdin.as_mut().unwrap(),
            "Content-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    }

    /// Waits for the message that `is_wanted` accepts, answering the server's requests meanwhile.
    fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = self.messages.recv_timeout(PATIENCE).unwrap();
            if message["method"].is_string() && !message["id"].is_null() {
                let offline = json!({
                    "schemaStore": { "enable": false },
                    "validate": true,
                    "completion": true,
                    "hover": true,
                });
                let settings = message["params"]["items"].as_array().map(|items| {
                    let setting = |item: &Value| {
                        if item["section"] == "yaml" {
                            offline.clone()
                        } else {
                            json!({})
                        }
                    };
                    items.iter().map(setting).collect::<Value>()
                });
                self.send(json!({ "id": message["id"], "result": settings }));
            } else if is_wanted(&message) {
                return message;
            }
        }
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": method, "method": method, "params": params }));
        self.receive(|message| message["id"] == method)["result"].take()
    }

    /// Opens a file with this text, and gives the server's diagnostics for it.
    fn open(&mut self, name: &str, text: &str) -> Vec<Value> {
        let uri = format!("{}/{name}", self.root);
        let document = json!({ "uri": uri, "languageId": "yaml", "version": 1, "text": text });
        self.send(
            json!({ "method": "textDocument/didOpen", "params": { "textDocument": document } }),
        );
        let found = self.receive(|message| message["params"]["uri"] == uri);
        found["params"]["diagnostics"].as_array().unwrap().clone()
    }

    fn ask_at(&mut self, method: &str, name: &str, line: usize, character: usize) -> Value {
        let uri = format!("{}/{name}", self.root);
        let position = json!({ "line": line, "character": character });
        self.ask(
            &format!("textDocument/{method}"),
            json!({ "textDocument": { "uri": uri }, "position": position }),
        )
    }

    /// The labels of the completions at a position.
    fn offers(&mut self, name: &str, line: usize, character: usize) -> Vec<String> {
        let offered = self.ask_at("completion", name, line, character);
        offered["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["label"].as_str().unwrap().to_owned())
            .collect()
    }
}

impl Drop for Editor {
    /// The server ends when its input does.
    fn drop(&mut self) {
        let _ = self.server.wait();
    }
}

fn read_message(output: &mut impl BufRead) -> Option<Value> {
    let headers: Vec<_> = output
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = headers
        .iter()
        .find_map(|header| header.strip_prefix("Content-Length: ")?.parse().ok())?;
    serde_json::from_reader(output.take(length)).ok()
}

#[test]
#[ignore = "installs yaml-language-server with npm"]
fn an_editor_completes_describes_and_checks_the_file_from_init() {
    let project = Project::new();
    project.flow(&["init"]).exits(0);
    let text = project.read("flow.yaml");
    let mut editor = Editor::start(&project);
    let line = text
        .lines()
        .position(|line| line.contains("max_rounds"))
        .unwrap();
    assert_eq!(editor.open("flow.yaml", &text), [] as [Value; 0]);
    assert_has(
        editor.ask_at("hover", "flow.yaml", line, 6)["contents"].take(),
        "rounds",
    );

    editor.open("key.yaml", &text.replace("    max_rounds: 3", "    "));
    let keys = editor.offers("key.yaml", line, 4);
    assert!(
        ["needs", "for_each", "max_rounds"]
            .iter()
            .all(|key| keys.iter().any(|known| known == key)),
        "{keys:?}"
    );
    editor.open(
        "value.yaml",
        &text.replace("max_rounds: 3", "on_exhausted: "),
    );
    assert_has(editor.offers("value.yaml", line, 18).join(" "), "accept");

    let found = editor.open("misspelt.yaml", &text.replace("max_rounds", "max_ronds"));
    assert_has(&found[0]["message"], "max_ronds");
    assert_eq!(found[0]["range"]["start"]["line"], line);

    for file in std::fs::read_dir(format!("{ROOT}/workflows"))
        .unwrap()
        .map(Result::unwrap)
    {
        let name = file.file_name().into_string().unwrap();
        let kind = if name.contains(".test.") {
            "test"
        } else {
            "workflow"
        };
        let text = std::fs::read_to_string(file.path()).unwrap();
        let text =
            format!("# yaml-language-server: $schema={ROOT}/schemas/{kind}.schema.json\n{text}");
        assert_eq!(editor.open(&name, &text), [] as [Value; 0], "{name}");
        let found = editor.open(&format!("bad-{name}"), &format!("{text}stray: 1\n"));
        assert!(!found.is_empty(), "{name}");
    }
}
