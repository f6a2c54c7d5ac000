//! The client that drives a CLI's interactive mode, in a tmux server that belongs to the call.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use regex::Regex;

use super::{Message, Pane, Problem, pane};
use crate::base::digest::Digest;
use crate::base::text_file::read_text;
use crate::base::{environment, text};
use crate::harness::failure::compile_pattern;
use crate::harness::written::PanePrompt;
use crate::model::{Access, FailureKind};
use crate::prompts;

/// The line with which the agent ends its answer file.
const DONE_LINE: &str = "## DONE";
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How many polls must find the same screen before a prompt on it is answered. Some CLIs ignore
/// keys that come too soon.
const POLLS_BEFORE_KEYS: u32 = 3;
/// How many polls must find the same screen before an error on it is believed. While the CLI is at
/// work, the words may be the agent's own, or the CLI may be retrying.
const POLLS_BEFORE_ERROR: u32 = 16;
/// The longest path that a socket can have, on macOS.
const MAX_SOCKET_BYTES: usize = 100;

fn digest_of(call_dir: &Path) -> Digest {
    Digest::of_bytes(call_dir.as_os_str().as_encoded_bytes())
}

/// The socket of a call's tmux server.
pub fn socket(call_dir: &Path) -> PathBuf {
    let in_call_dir = call_dir.join("tmux");
    if in_call_dir.as_os_str().len() <= MAX_SOCKET_BYTES {
        return in_call_dir;
    }
    Path::new("/tmp").join(format!("flow-{}", digest_of(call_dir).as_str()))
}

/// The folder that holds the prompt and the answer. It is inside the working folder, since the CLIs
/// write nowhere else without asking.
pub fn exchange_dir(call_dir: &Path, working_dir: &Path) -> PathBuf {
    let digest = digest_of(call_dir);
    working_dir.join(format!(".flow-{}", text::head(digest.as_str(), 8)))
}

pub fn prompt_file(exchange_dir: &Path) -> PathBuf {
    exchange_dir.join("prompt.md")
}

pub fn answer_file(exchange_dir: &Path) -> PathBuf {
    exchange_dir.join("answer.md")
}

/// Starts the CLI in tmux, and waits for it to write its answer.
pub fn ask(job_path: &Path, pane: &Pane, access: Access, prompt: &str) -> Result<(), Problem> {
    let dir = &pane.exchange_dir;
    write_prompt(dir, prompt).map_err(|error| {
        let message = format!("cannot write in {}: {error}", dir.display());
        Problem::new(FailureKind::Unknown, message)
    })?;
    start_server(job_path, pane)?;
    let socket = text::shell_word(&pane.socket.to_string_lossy());
    Message::Notice(format!("watch it with: tmux -S {socket} attach")).send();
    let reply = wait_for_answer(pane, access);
    let _ = tmux(pane, ["kill-server"]);
    Message::Words(reply?).send();
    Ok(())
}

fn write_prompt(exchange_dir: &Path, prompt: &str) -> io::Result<()> {
    fs::create_dir_all(exchange_dir)?;
    fs::write(exchange_dir.join(".gitignore"), "*\n")?;
    let prompt = prompts::with_answer_file(prompt, &answer_file(exchange_dir).to_string_lossy());
    fs::write(prompt_file(exchange_dir), prompt)
}

fn start_server(job_path: &Path, pane: &Pane) -> Result<(), Problem> {
    let flow = environment::own_program_for_others().map_err(|error| {
        let message = format!("cannot find flow itself: {error}");
        Problem::new(FailureKind::Unknown, message)
    })?;
    let commands = "start-server ; set -g remain-on-exit on ; new-session -d -x 200 -y 50 --";
    let mut args: Vec<_> = commands.split(' ').map(OsStr::new).collect();
    args.extend([
        flow.as_os_str(),
        pane::COMMAND.as_ref(),
        job_path.as_os_str(),
    ]);
    tmux(pane, args)?;
    Ok(())
}

/// Runs a tmux command on the call's server, and returns what it prints.
fn tmux(pane: &Pane, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String, Problem> {
    let output = Command::new("tmux")
        .args(["-u", "-f", "/dev/null", "-S"])
        .arg(&pane.socket)
        .args(args)
        .env_remove("TMUX")
        .env("FLOW_ANSWER_FILE", answer_file(&pane.exchange_dir))
        .output()
        .map_err(|error| {
            let message = format!("`transport: tmux` needs tmux on PATH: {error}");
            Problem::new(FailureKind::Setup, message)
        })?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let message = format!("tmux failed: {}", stderr.trim());
        return Err(Problem::new(FailureKind::Unknown, message));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Polls the pane until the answer file is complete, and meanwhile answers the CLI's prompts.
fn wait_for_answer(pane: &Pane, access: Access) -> Result<String, Problem> {
    let prompts: Vec<_> = pane
        .prompts
        .iter()
        .filter_map(|prompt| Some((compile_pattern(&prompt.pattern)?, prompt)))
        .collect();
    let errors: Vec<_> = pane
        .errors
        .iter()
        .filter_map(|pattern| compile_pattern(pattern))
        .collect();
    let mut screen = String::new();
    let mut unchanged_polls = 0;
    loop {
        std::thread::sleep(POLL_INTERVAL);
        // The file is read after the pane, so that an answer just before an exit is not missed.
        let state = read_pane(pane);
        if let Some(reply) = read_answer(pane)? {
            return Ok(reply);
        }
        let PaneState::Showing(new_screen) = state? else {
            let output = last_output(pane)?;
            let message = format!("it exited without writing its answer: {output}");
            return Err(Problem::new(None, message));
        };
        if new_screen == screen {
            unchanged_polls += 1;
        } else {
            screen = new_screen;
            unchanged_polls = 0;
            Message::Busy.send();
        }
        let shown_prompt = prompts.iter().find(|(regex, _)| regex.is_match(&screen));
        if let Some((_, prompt)) = shown_prompt {
            if unchanged_polls > 0 && unchanged_polls % POLLS_BEFORE_KEYS == 0 {
                answer_prompt(pane, prompt, access)?;
            }
        } else if unchanged_polls >= POLLS_BEFORE_ERROR
            && let Some(error) = find_error(&screen, &errors)
        {
            return Err(Problem::new(None, error));
        }
    }
}

enum PaneState {
    /// The CLI is running, and this is its screen.
    Showing(String),
    Exited,
}

fn read_pane(pane: &Pane) -> Result<PaneState, Problem> {
    // In tmux's format language: the pane is dead, or its title says that the CLI has exited.
    let has_exited = format!(
        "#{{||:#{{pane_dead}},#{{==:#{{pane_title}},{}}}}}",
        pane::EXITED_TITLE
    );
    let args = [
        "display-message",
        "-p",
        &has_exited,
        ";",
        "capture-pane",
        "-p",
        "-J",
    ];
    Ok(
        match tmux(pane, args)?.split_once('\n').unwrap_or_default() {
            ("1", _) => PaneState::Exited,
            (_, screen) => PaneState::Showing(screen.to_owned()),
        },
    )
}

/// The reply in the answer file. None until the agent has ended the file with [`DONE_LINE`].
fn read_answer(pane: &Pane) -> Result<Option<String>, Problem> {
    let contents = read_text(&answer_file(&pane.exchange_dir)).unwrap_or_default();
    let contents = contents.trim_end();
    let (reply, last_line) = contents.rsplit_once('\n').unwrap_or(("", contents));
    if last_line.trim() != DONE_LINE {
        return Ok(None);
    }
    let reply = reply.trim_end();
    if reply.is_empty() {
        let message = "its answer file holds no answer";
        return Err(Problem::new(FailureKind::NoAnswer, message));
    }
    Ok(Some(reply.to_owned()))
}

/// The end of what the CLI printed, on one line.
fn last_output(pane: &Pane) -> Result<String, Problem> {
    let history = tmux(pane, ["capture-pane", "-p", "-J", "-S", "-50"])?;
    let words: Vec<_> = history
        .lines()
        .filter(|line| !line.starts_with("Pane is dead"))
        .flat_map(str::split_whitespace)
        .collect();
    Ok(text::tail(&words.join(" "), 400).to_owned())
}

fn answer_prompt(pane: &Pane, prompt: &PanePrompt, access: Access) -> Result<(), Problem> {
    let keys = match &prompt.read_keys {
        Some(refusing_keys) if access == Access::Read => {
            Message::Denied("what it asked for in its pane".to_owned()).send();
            refusing_keys
        }
        _ => &prompt.keys,
    };
    let mut args = vec!["send-keys", "--"];
    args.extend(keys.iter().map(String::as_str));
    tmux(pane, args)?;
    Ok(())
}

/// The last error on the screen, by the first of the patterns that matches.
fn find_error(screen: &str, patterns: &[Regex]) -> Option<String> {
    let found = patterns
        .iter()
        .find_map(|pattern| pattern.find_iter(screen).last())?;
    Some(text::headline(&screen[found.start()..], 400))
}
