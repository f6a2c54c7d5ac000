//! A CLI's interactive mode, in a tmux server of the call's own.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use regex::RegexBuilder;

use super::{Message, Pane, Problem, pane};
use crate::digest::Digest;
use crate::harness::FailureKind;
use crate::machine::environment;
use crate::workflow::agent::Access;
use crate::workflow::files::read_text;
use crate::{prompts, text};

const DONE: &str = "## DONE";
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How many looks must find the same screen before a prompt is answered. Some CLIs ignore keys that come too soon.
const LOOKS_BEFORE_KEYS: u32 = 3;
/// And before an error on it is believed: while the CLI is at work, the words may be its own, or it may be retrying.
const LOOKS_BEFORE_ERROR: u32 = 16;
/// The longest path that a socket can have, on macOS.
const MAX_SOCKET_BYTES: usize = 100;

pub fn socket(call_dir: &Path) -> PathBuf {
    let beside_call = call_dir.join("tmux");
    let name = format!(
        "flow-{}",
        Digest::of_bytes(call_dir.as_os_str().as_encoded_bytes()).as_str()
    );
    if beside_call.as_os_str().len() <= MAX_SOCKET_BYTES {
        beside_call
    } else {
        Path::new("/tmp").join(name)
    }
}

/// Holds the prompt and the answer. It is inside the working folder, since the CLIs write nowhere else without asking.
pub fn exchange_dir(call_dir: &Path, cwd: &Path) -> PathBuf {
    cwd.join(format!(
        ".flow-{}",
        text::head(
            Digest::of_bytes(call_dir.as_os_str().as_encoded_bytes()).as_str(),
            8
        )
    ))
}

pub fn prompt_file(exchange_dir: &Path) -> PathBuf {
    exchange_dir.join("prompt.md")
}

pub fn answer_file(exchange_dir: &Path) -> PathBuf {
    exchange_dir.join("answer.md")
}

pub fn ask(job: &Path, pane: &Pane, access: Access, prompt: &str) -> Result<(), Problem> {
    let (dir, answer) = (&pane.exchange_dir, answer_file(&pane.exchange_dir));
    fs::create_dir_all(dir)
        .and_then(|()| fs::write(dir.join(".gitignore"), "*\n"))
        .and_then(|()| {
            fs::write(
                prompt_file(dir),
                prompts::with_answer_file(prompt, &answer.to_string_lossy()),
            )
        })
        .map_err(|error| {
            Problem::new(
                FailureKind::Unknown,
                format!("cannot write in {}: {error}", dir.display()),
            )
        })?;
    let flow = environment::own_program_for_others().map_err(|error| {
        Problem::new(
            FailureKind::Unknown,
            format!("cannot find flow itself: {error}"),
        )
    })?;
    let start = "start-server ; set -g remain-on-exit on ; new-session -d -x 200 -y 50 --"
        .split(' ')
        .map(OsStr::new);
    tmux(
        pane,
        start.chain([flow.as_os_str(), pane::COMMAND.as_ref(), job.as_os_str()]),
    )?;
    Message::Notice(format!(
        "watch it with: tmux -S {} attach",
        crate::text::shell_word(&pane.socket.to_string_lossy())
    ))
    .send();
    let watched = watch(pane, access, &answer);
    let _ = tmux(pane, ["kill-server"]);
    watched.map(|reply| Message::Words(reply).send())
}

fn tmux(pane: &Pane, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String, Problem> {
    let mut command = Command::new("tmux");
    command
        .args(["-u", "-f", "/dev/null", "-S"])
        .arg(&pane.socket)
        .args(args)
        .env_remove("TMUX")
        .env("FLOW_ANSWER_FILE", answer_file(&pane.exchange_dir));
    match command.output() {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(output) => Err(Problem::new(
            FailureKind::Unknown,
            format!(
                "tmux failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ),
        )),
        Err(error) => Err(Problem::new(
            FailureKind::Setup,
            format!("`transport: tmux` needs tmux on PATH: {error}"),
        )),
    }
}

fn watch(pane: &Pane, access: Access, answer: &Path) -> Result<String, Problem> {
    let compile = |pattern: &str| {
        RegexBuilder::new(pattern)
            .case_insensitive(true)
            .multi_line(true)
            .build()
            .ok()
    };
    let prompts: Vec<_> = pane
        .prompts
        .iter()
        .filter_map(|prompt| Some((compile(&prompt.pattern)?, prompt)))
        .collect();
    let errors: Vec<_> = pane
        .errors
        .iter()
        .filter_map(|pattern| compile(pattern))
        .collect();
    let has_exited = format!(
        "#{{||:#{{pane_dead}},#{{==:#{{pane_title}},{}}}}}",
        pane::EXITED_TITLE
    );
    let (mut screen, mut looks) = (String::new(), 0);
    loop {
        std::thread::sleep(LOOK_EVERY);
        let seen = tmux(
            pane,
            [
                "display-message",
                "-p",
                &has_exited,
                ";",
                "capture-pane",
                "-p",
                "-J",
            ],
        );
        let written = read_text(answer).unwrap_or_default();
        let (reply, last_line) = written
            .trim_end()
            .rsplit_once('\n')
            .unwrap_or(("", written.trim_end()));
        if last_line.trim() == DONE {
            let is_empty =
                || Problem::new(FailureKind::NoAnswer, "its answer file holds no answer");
            return Some(reply.trim_end().to_owned())
                .filter(|reply| !reply.is_empty())
                .ok_or_else(is_empty);
        }
        let seen = seen?;
        let (is_over, now) = seen.split_once('\n').unwrap_or_default();
        if is_over == "1" {
            let all = tmux(pane, ["capture-pane", "-p", "-J", "-S", "-50"])?;
            let words = all
                .lines()
                .filter(|line| !line.starts_with("Pane is dead"))
                .flat_map(str::split_whitespace)
                .collect::<Vec<_>>()
                .join(" ");
            return Err(Problem::new(
                None,
                format!(
                    "it exited without writing its answer: {}",
                    text::tail(&words, 400)
                ),
            ));
        }
        looks += 1;
        if now != screen {
            (screen, looks) = (now.to_owned(), 0);
            Message::Busy.send();
        }
        match prompts
            .iter()
            .find(|(pattern, _)| pattern.is_match(&screen))
        {
            Some((_, prompt)) if looks > 0 && looks % LOOKS_BEFORE_KEYS == 0 => {
                let refusal = prompt.read_keys.as_ref().filter(|_| access == Access::Read);
                refusal.inspect(|_| {
                    Message::Denied("what it asked for in its pane".to_owned()).send()
                });
                tmux(
                    pane,
                    ["send-keys", "--"]
                        .into_iter()
                        .chain(refusal.unwrap_or(&prompt.keys).iter().map(String::as_str)),
                )?;
            }
            None if looks >= LOOKS_BEFORE_ERROR => {
                if let Some(found) = errors
                    .iter()
                    .find_map(|pattern| pattern.find_iter(&screen).last())
                {
                    return Err(Problem::new(
                        None,
                        text::headline(&screen[found.start()..], 400),
                    ));
                }
            }
            _ => {}
        }
    }
}
