//! Classes of failure, told from a harness's error events and standard error, never from a reply's prose.

use std::fmt;

use regex::RegexBuilder;
use serde::{Deserialize, Serialize};

use crate::text;
use crate::workflow::harness::{ErrorKind, ErrorPattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Transient,
    Quota,
    Auth,
    Setup,
    Timeout,
    NoAnswer,
    Unknown,
    /// The conversation to be continued no longer exists.
    ConversationGone,
    /// A command's exit code was not 0.
    Exit,
    /// The worktree could not be prepared, or what was done in it cannot be committed. No other model would do better.
    Workspace,
    /// The `workspace.setup` command failed.
    WorkspaceSetup,
    /// Ended by `flow kill --call`.
    Killed,
    /// Ended by `flow kill --call --no-fallback`.
    Cancelled,
    /// Ended with its run, or lost with its machine. It is made again when the run goes on.
    Interrupted,
}

impl fmt::Display for FailureKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl From<ErrorKind> for FailureKind {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Transient => Self::Transient,
            ErrorKind::Quota => Self::Quota,
            ErrorKind::Auth => Self::Auth,
            ErrorKind::Setup => Self::Setup,
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::NoAnswer => Self::NoAnswer,
            ErrorKind::Unknown => Self::Unknown,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// When it is worth trying again, where that is known.
    pub resets_at: Option<jiff::Timestamp>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            resets_at: None,
        }
    }

    /// Copies of one CLI got in each other's way.
    pub fn is_contention(&self) -> bool {
        self.message.to_lowercase().contains("database is locked")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FailureKind::Exit | FailureKind::Workspace | FailureKind::WorkspaceSetup => {
                formatter.write_str(&self.message)
            }
            kind => write!(formatter, "{kind}: {}", self.message),
        }
    }
}

/// What is known of a call that did not succeed.
pub struct Evidence<'a> {
    /// From the harness's own error event.
    pub error: Option<&'a str>,
    pub http_status: Option<u16>,
    pub stderr: &'a str,
    pub exit_code: Option<i32>,
}

pub const BAD_FLAG: &str = r"unknown (option|arguments?|flag)|unexpected argument|unrecognized (option|arguments?)|opencode run \[message";

/// Tried in order: a message often holds the words of a later class too, as a quota's 429 or 403 does.
const PATTERNS: &[(FailureKind, &str)] = &[
    (
        FailureKind::ConversationGone,
        r#"no conversation found|no rollout found|session (".*" )?not found|no session found|session found in different|different directory|invalid session identifier|no previous sessions"#,
    ),
    (
        FailureKind::Transient,
        r"not your usage limit|database is locked",
    ),
    (
        FailureKind::Quota,
        r"hit your .{0,20}limit|(session|weekly|usage) limit|out of extra usage|exhausted your daily quota|quota will reset after (\d+[hm]\b|\d+[hm]\d)|insufficient_quota|exceeded your current quota",
    ),
    (
        FailureKind::Auth,
        r"not logged in|(invalid|incorrect|no|missing) (x-)?api.?key|api.?key (not valid|is missing|environment variable)|token has expired|credit balance is too low|refresh token was already used|out of credits|missing environment variable|auth_error|authentication|unauthori[sz]ed|set an auth method|no model configured|no models available",
    ),
    (FailureKind::Setup, BAD_FLAG),
    (
        FailureKind::Setup,
        r#"cannot be used with root|model ".*" is not configured|model.{0,60}(not found|not exist|not supported)|unknown model|not running in a trusted"#,
    ),
];

const TRANSIENT: &str = r"rate.?limit|too many requests|overloaded|at capacity|high demand|stream (disconnected|ended|closed)|connection.{0,12}(error|reset|refused|closed|lost)|econnreset|socket|fetch failed|terminated|timed out|temporarily|quota will reset";
const STATUS_IN_TEXT: &str = r#"(?:status|http|error|code)"?[: ]{1,3}([45]\d\d)\b|^([45]\d\d) "#;

pub fn classify(evidence: &Evidence, own_patterns: &[ErrorPattern]) -> Failure {
    let stderr = console::strip_ansi_codes(evidence.stderr);
    // An error event is the harness's own account; standard error also holds harmless warnings.
    for account in evidence.error.into_iter().chain([&*stderr]) {
        let status = evidence
            .http_status
            .filter(|_| Some(account) == evidence.error);
        if let Some((kind, line)) = recognise(account, status, own_patterns) {
            let said = evidence
                .error
                .filter(|error| *error == account)
                .unwrap_or_else(|| line.lines().next().unwrap_or_default());
            // A limit's reset may be on a later line.
            return Failure::new(
                kind,
                text::headline(&said.split_whitespace().collect::<Vec<_>>().join(" "), 500),
            );
        }
    }
    let last_words = evidence
        .error
        .or_else(|| stderr.lines().rfind(|line| !line.trim().is_empty()));
    let (kind, what) = match evidence.exit_code {
        _ if evidence.error.is_some() => (FailureKind::Unknown, "it reported an error".to_owned()),
        Some(0) => (
            FailureKind::NoAnswer,
            "it exited without an answer".to_owned(),
        ),
        Some(code) => (FailureKind::Unknown, format!("it exited with code {code}")),
        None => (FailureKind::Unknown, "it was ended by a signal".to_owned()),
    };
    Failure::new(
        kind,
        last_words.map_or(what.clone(), |words| {
            format!("{what}: {}", text::headline(words, 500))
        }),
    )
}

/// The class of failure that `account` tells of, and the line that tells it.
fn recognise<'a>(
    account: &'a str,
    status: Option<u16>,
    own: &[ErrorPattern],
) -> Option<(FailureKind, &'a str)> {
    let line_at = |offset: usize| {
        &account[account[..offset]
            .rfind('\n')
            .map_or(0, |newline| newline + 1)..]
    };
    let find = |pattern: &str| Some(line_at(regex(pattern)?.find(account)?.start()));
    let by_status = || {
        let written = regex(STATUS_IN_TEXT)?
            .captures(account)
            .and_then(|found| found.get(1).or(found.get(2)));
        let kind = match status.or_else(|| written?.as_str().parse().ok())? {
            401..=403 => FailureKind::Auth,
            404 => FailureKind::Setup,
            408 | 429 | 500.. => FailureKind::Transient,
            _ => return None,
        };
        Some((kind, line_at(written.map_or(0, |digits| digits.start()))))
    };
    let own = own.iter().map(|error| (error.kind.into(), &*error.pattern));
    own.chain(PATTERNS.iter().copied())
        .find_map(|(kind, pattern)| Some((kind, find(pattern)?)))
        .or_else(by_status)
        .or_else(|| Some((FailureKind::Transient, find(TRANSIENT)?)))
}

fn regex(pattern: &str) -> Option<regex::Regex> {
    RegexBuilder::new(pattern)
        .case_insensitive(true)
        .multi_line(true)
        .build()
        .ok()
}

impl Failure {
    /// Adds what the user can do about it.
    pub fn with_fix(mut self, harness: &super::Harness) -> Self {
        let name = &harness.name;
        let is_bad_flag =
            || regex(BAD_FLAG).is_some_and(|bad_flag| bad_flag.is_match(&self.message));
        let fix = match self.kind {
            FailureKind::Auth => harness.login.clone().or(harness
                .api_key_env
                .as_ref()
                .map(|key| format!("check the key in {key}"))),
            FailureKind::Setup if is_bad_flag() => Some(format!(
                "its flags may have changed; override them under `harnesses.{name}.args` in the workflow or your config \
                 (`flow doctor --json` shows the command line)"
            )),
            FailureKind::Setup if self.message.contains("root") => {
                Some("use `access: write`, or another user".to_owned())
            }
            FailureKind::Setup => Some(format!(
                "check the model's name, and that {name} works by itself"
            )),
            _ => None,
        };
        self.message
            .extend(fix.map(|fix| format!(". To fix it: {fix}")));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limit_messages_get_their_class() {
        for (message, kind) in [
            (
                "You've hit your limit · resets 8pm (Europe/Paris)",
                FailureKind::Quota,
            ),
            (
                "Server is temporarily limiting requests (not your usage limit)",
                FailureKind::Transient,
            ),
            (
                "You've hit your usage limit. Try again at 3:05 PM",
                FailureKind::Quota,
            ),
            ("Your quota will reset after 4h28m20s", FailureKind::Quota),
            ("Your quota will reset after 20s", FailureKind::Transient),
            (
                "provider.auth_error: 403 You've reached your weekly usage limit",
                FailureKind::Quota,
            ),
            ("You've hit your session limit", FailureKind::Quota),
            ("Opus weekly limit reached", FailureKind::Quota),
            ("You're out of extra usage", FailureKind::Quota),
            (
                "You have exhausted your daily quota on this model",
                FailureKind::Quota,
            ),
            (
                "5-hour usage limit reached. It will reset in 5 days 10 hours",
                FailureKind::Quota,
            ),
            ("SQLiteError: database is locked", FailureKind::Transient),
            (
                "stream disconnected before completion",
                FailureKind::Transient,
            ),
            ("Not logged in", FailureKind::Auth),
            ("Invalid API key", FailureKind::Auth),
            ("OAuth token has expired", FailureKind::Auth),
            ("Your refresh token was already used", FailureKind::Auth),
            ("Your workspace is out of credits", FailureKind::Auth),
            ("Credit balance is too low", FailureKind::Auth),
            ("Selected model is at capacity", FailureKind::Transient),
            ("API Error: 529", FailureKind::Transient),
            ("wrote 401 lines and gave up", FailureKind::Unknown),
        ] {
            let evidence = Evidence {
                error: Some(message),
                http_status: None,
                stderr: "",
                exit_code: Some(1),
            };
            assert_eq!(classify(&evidence, &[]).kind, kind, "{message}");
        }
    }
}
