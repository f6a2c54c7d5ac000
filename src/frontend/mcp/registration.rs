//! `flow mcp --config`: how to register the server with each client.

use serde_json::json;

use crate::base::error::{OnPath, Result};
use crate::base::text;
use crate::frontend::terminal;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Client {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Pi,
    Kimi,
    Cursor,
    Vscode,
}

/// Standard output gets only the command or the JSON, so that it can be piped.
pub fn print(client: Client) -> Result<()> {
    let program = program_name()?;
    let word = text::shell_word(&program);
    let run = |command: String| {
        terminal::say("Run this in the project's folder:");
        terminal::out(command);
    };
    let add_to = |file: &str, settings| {
        terminal::say(format!("Add this to {file}:"));
        terminal::out(format!("{settings:#}"));
    };
    let server = json!({ "command": program, "args": ["mcp"] });
    match client {
        Client::Claude => run(format!("claude mcp add flow -- {word} mcp")),
        Client::Codex => run(format!("codex mcp add flow -- {word} mcp")),
        Client::Gemini => run(format!("gemini mcp add flow {word} mcp")),
        Client::Opencode => {
            let server = json!({ "type": "local", "command": [program, "mcp"] });
            add_to("opencode.json", json!({ "mcp": { "flow": server } }));
        }
        Client::Pi => run(format!("pi mcp add flow -- {word} mcp")),
        Client::Kimi => add_to(
            "~/.kimi-code/mcp.json",
            json!({ "mcpServers": { "flow": server } }),
        ),
        Client::Cursor => add_to(
            ".cursor/mcp.json",
            json!({ "mcpServers": { "flow": server } }),
        ),
        Client::Vscode => add_to(".vscode/mcp.json", json!({ "servers": { "flow": server } })),
    }
    Ok(())
}

/// `flow` if the PATH leads to this very program, and otherwise the program's whole path.
fn program_name() -> Result<String> {
    let own = std::env::current_exe().on("find", "flow".as_ref())?;
    let on_path = which::which("flow")
        .ok()
        .and_then(|it| it.canonicalize().ok());
    if on_path.is_some() && on_path == own.canonicalize().ok() {
        return Ok("flow".to_owned());
    }
    Ok(own.to_string_lossy().into_owned())
}
