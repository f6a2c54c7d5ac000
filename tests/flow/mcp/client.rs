//! The client's side of a session with `flow mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::support::*;

pub struct Client {
    pub server: Child,
    lines: Receiver<String>,
    last_id: u64,
}

impl Client {
    pub fn new(project: &Project) -> Self {
        let mut client = Self::connect(&mut project.command(FLOW));
        client.initialize();
        client
    }

    pub fn connect(flow: &mut Command) -> Self {
        flow.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = flow.spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|it| sender.send(it))
        });
        Self {
            server,
            lines,
            last_id: 0,
        }
    }

    pub fn initialize(&mut self) {
        let client = json!({ "name": "test", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        assert_eq!(
            self.request("initialize", params)["result"]["serverInfo"]["name"],
            "flow"
        );
        self.send_line(br#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
    }

    pub fn send_line(&mut self, line: &[u8]) {
        let input = self.server.stdin.as_mut().unwrap();
        input.write_all(&[line, b"\n"].concat()).unwrap();
    }

    /// Sends a request, and gives its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        self.send_line(request.to_string().as_bytes());
        self.last_id
    }

    /// Gives the whole response. Every line before it must be a message of the protocol too.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        loop {
            let line = self.lines.recv_timeout(PATIENCE).unwrap();
            let message: Value = serde_json::from_str(&line).expect(&line);
            assert_eq!(message["jsonrpc"], "2.0");
            if message["id"] == id {
                return message;
            }
        }
    }

    /// Gives the result of a tool that must succeed.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.call_expecting(false, tool, arguments)
    }

    /// Gives the result of a tool that must fail.
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> Value {
        self.call_expecting(true, tool, arguments)
    }

    fn call_expecting(&mut self, is_error: bool, tool: &str, arguments: Value) -> Value {
        let response = self.request(
            "tools/call",
            json!({ "name": tool, "arguments": arguments }),
        );
        let result = &response["result"];
        assert_eq!(result["isError"], is_error, "{response}");
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(text.len() < 62_000, "{tool} gave {} bytes", text.len());
        let fields: Value = serde_json::from_str(text).expect(text);
        assert_eq!(fields, result["structuredContent"]);
        assert!(fields["next"].is_string(), "{fields}");
        fields
    }

    /// Starts the project's flow.yaml, and gives the argument that names the run.
    pub fn start(&mut self) -> Value {
        let started = self.call("start_run", json!({ "workflow": "flow.yaml" }));
        json!({ "run": started["run"] })
    }

    /// Waits until the run has ended or asks.
    pub fn wait(&mut self, run: &Value) -> Value {
        self.call("wait_for_run", run.clone())
    }
}

impl Drop for Client {
    /// The server ends when its input does.
    fn drop(&mut self) {
        let _ = self.server.wait();
    }
}
