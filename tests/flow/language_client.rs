//! The editor's side of a session with a language server.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use super::support::{FLOW, PATIENCE, Project};

pub struct Editor {
    server: Child,
    messages: Receiver<Value>,
    root: String,
    version: u64,
    /// What the server is told when it asks for the settings `yaml`.
    pub yaml_settings: Value,
}

impl Editor {
    pub fn with_flow(project: &Project, capabilities: Value) -> Self {
        let mut editor = Self::connect(project, project.command(FLOW).arg("lsp"));
        editor.initialize(capabilities);
        editor
    }

    pub fn connect(project: &Project, command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let (sender, messages) = channel();
        let mut output = BufReader::new(server.stdout.take().unwrap());
        std::thread::spawn(move || {
            while let Some(message) = read_message(&mut output) {
                let _ = sender.send(message);
            }
        });
        Self {
            server,
            messages,
            root: format!("file://{}", project.dir.display()),
            version: 0,
            yaml_settings: json!({}),
        }
    }

    /// Gives the server's capabilities.
    pub fn initialize(&mut self, capabilities: Value) -> Value {
        let params =
            json!({ "processId": null, "rootUri": self.root, "capabilities": capabilities });
        let mut result = self.ask("initialize", params);
        self.notify("initialized", json!({}));
        result["capabilities"].take()
    }

    pub fn uri(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.server
            .stdin
            .as_mut()
            .unwrap()
            .write_all(bytes)
            .unwrap();
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        self.send_bytes(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params }));
    }

    /// Waits for the message that `is_wanted` accepts, answering the server's requests meanwhile.
    pub fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = self.messages.recv_timeout(PATIENCE).unwrap();
            if message["method"].is_string() && !message["id"].is_null() {
                let setting = |item: &Value| match item["section"].as_str() {
                    Some("yaml") => self.yaml_settings.clone(),
                    _ => json!({}),
                };
                let items = message["params"]["items"].as_array();
                let settings = items.map(|items| items.iter().map(setting).collect::<Value>());
                self.send(json!({ "id": message["id"], "result": settings }));
            }
            if is_wanted(&message) {
                return message;
            }
        }
    }

    /// Gives the whole response, which may be an error.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": method, "method": method, "params": params }));
        self.receive(|message| message["id"] == method)
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params);
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    /// Opens a file with this text, and gives the server's diagnostics for it.
    pub fn open(&mut self, name: &str, text: &str) -> Vec<Value> {
        self.version += 1;
        let (uri, version) = (self.uri(name), self.version);
        let document =
            json!({ "uri": uri, "languageId": "yaml", "version": version, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
        self.next_diagnostics(name)
    }

    /// Gives an open file a new text, and gives the server's diagnostics for that text.
    pub fn change(&mut self, name: &str, text: &str) -> Vec<Value> {
        self.version += 1;
        let (uri, version) = (self.uri(name), self.version);
        let document = json!({ "uri": uri, "version": version });
        let params = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
        self.notify("textDocument/didChange", params);
        let found =
            self.receive(|it| it["params"]["uri"] == uri && it["params"]["version"] == version);
        found["params"]["diagnostics"].as_array().unwrap().clone()
    }

    pub fn next_diagnostics(&mut self, name: &str) -> Vec<Value> {
        let uri = self.uri(name);
        let found = self.receive(|message| message["params"]["uri"] == uri);
        found["params"]["diagnostics"].as_array().unwrap().clone()
    }

    pub fn ask_at(&mut self, method: &str, name: &str, line: usize, character: usize) -> Value {
        let position = json!({ "line": line, "character": character });
        let params = json!({ "textDocument": { "uri": self.uri(name) }, "position": position });
        self.ask(&format!("textDocument/{method}"), params)
    }

    /// The labels of the completions at a position.
    pub fn offers(&mut self, name: &str, line: usize, character: usize) -> Vec<String> {
        let offered = self.ask_at("completion", name, line, character);
        let items = offered.get("items").unwrap_or(&offered).as_array().unwrap();
        let label = |item: &Value| item["label"].as_str().unwrap().to_owned();
        items.iter().map(label).collect()
    }

    /// Closes the server's input, and gives its exit code.
    pub fn leave(mut self) -> Option<i32> {
        self.server.wait().unwrap().code()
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
