//! Checks the text that a person sends to a run, and refuses such commands from the run's agents.

use crate::base::error::{Error, Result};
use crate::model::Role;

/// The most bytes of a note, an answer's note or a follow-up. Each goes whole into many prompts.
const MAX_WORDS_BYTES: usize = 100_000;

/// Refuses a command that one of the run's own agents gives. An agent could otherwise approve its
/// own work, or rewrite the task that its reviewers judge by.
///
/// A check runs code that an agent wrote, so it is refused too. A `run` phase is the workflow's own
/// script, and is not.
pub(super) fn refuse_own_agent(run: &str, command: &str) -> Result<()> {
    let is_in_run = std::env::var("FLOW_RUN").is_ok_and(|id| id == run);
    if is_in_run && is_called_by_an_agent() {
        let message = format!("`flow {command}` is for a person, and this is a call of run {run}");
        return Err(Error::usage(message).help("say in your reply what you need"));
    }
    Ok(())
}

/// Whether this process was started by an agent or a check of any run.
pub fn is_called_by_an_agent() -> bool {
    std::env::var("FLOW_ROLE").is_ok_and(|role| role != Role::Command.to_string())
}

/// A person's words for an agent, without the space around them. `what` names them in an error.
pub(super) fn validate_words(written: &str, what: &str) -> Result<String> {
    let words = written.trim().replace("\r\n", "\n");
    if words.is_empty() {
        return Err(Error::usage(format!("{what} is empty")).help("say what the agent should do"));
    }
    if words.len() > MAX_WORDS_BYTES {
        return Err(Error::usage(format!("{what} is over the limit of 100 KB"))
            .help("put the text in a file that the agent can read, and name that file"));
    }
    // Some CLIs take their prompt as an argument, which cannot hold this character.
    if words.contains('\0') {
        return Err(Error::usage(format!(
            "{what} is not text: it holds a NUL byte"
        )));
    }
    Ok(words)
}
