//! Decides the kind of a failure from a harness's error events and standard error. The text of a
//! reply is never used for this.

use regex::{Regex, RegexBuilder};

use super::Harness;
use crate::base::text;
use crate::model::{ErrorPattern, Failure, FailureKind};

/// What is known of a call that did not succeed.
pub struct Evidence<'a> {
    /// The message of the harness's own error event.
    pub error: Option<&'a str>,
    pub http_status: Option<u16>,
    pub stderr: &'a str,
    pub exit_code: Option<i32>,
}

/// Matches what a CLI prints when it is given a flag that it does not know.
const BAD_FLAG: &str = concat!(
    r"unknown (option|arguments?|flag)|unexpected argument|",
    r"unrecognized (option|arguments?)|opencode run \[message",
);

/// Matches the messages of an account without credit, which no wait will mend. OpenAI and Google
/// both say "exceeded your current quota", but only Google's quota resets.
const NO_CREDIT: &str = concat!(
    r"insufficient_quota|exceeded your current quota.*platform\.openai\.com|",
    r"credit balance is too low|(out of|insufficient) credits",
);

/// The built-in patterns, which are tried in order. A message often matches a later pattern too, as
/// when that of a usage limit has the status 429 or 403.
const PATTERNS: &[(FailureKind, &str)] = &[
    (
        FailureKind::ConversationGone,
        concat!(
            r#"no conversation found|no rollout found|session (".*" )?not found|"#,
            r#"no session found|session found in different|different directory|"#,
            r#"invalid session identifier|no previous sessions"#,
        ),
    ),
    // A conversation that has outgrown the context cannot go on either.
    (
        FailureKind::ConversationGone,
        r"ran out of room|prompt is too long|context_length_exceeded",
    ),
    (
        FailureKind::NoAnswer,
        r"requires moderation|input was flagged",
    ),
    (
        FailureKind::Transient,
        r"not your usage limit|database is locked|in.flight.(budget|requests)",
    ),
    (FailureKind::Auth, NO_CREDIT),
    (
        FailureKind::Quota,
        concat!(
            r"hit your .{0,20}limit|(session|weekly|usage) limit|out of extra usage|",
            r"exhausted your daily quota|quota will reset after (\d+[hm]\b|\d+[hm]\d)|",
            r"exceeded your current quota|quota exceeded\. check your plan|spend cap|",
            r"(budget|key) limit exceeded",
        ),
    ),
    (
        FailureKind::Auth,
        concat!(
            r"not logged in|(invalid|incorrect|no|missing) (x-)?api.?key|",
            r"api.?key (not valid|is missing|environment variable)|token has expired|",
            r"refresh token was already used|missing environment variable|auth_error|",
            r"authentication|unauthori[sz]ed|set an auth method|no model configured|",
            r"no models available",
        ),
    ),
    (FailureKind::Setup, BAD_FLAG),
    (
        FailureKind::Setup,
        concat!(
            r#"cannot be used with root|model ".*" is not configured|"#,
            r#"model.{0,60}(not found|not exist|not supported)|unknown model|"#,
            r#"not running in a trusted"#,
        ),
    ),
];

/// Matches the messages of temporary failures. It is tried last, after the HTTP status.
const TRANSIENT: &str = concat!(
    r"rate.?limit|too many requests|overloaded|at capacity|high demand|",
    r"stream (disconnected|ended|closed)|",
    r"connection.{0,12}(error|reset|refused|closed|lost)|econnreset|socket|",
    r"fetch failed|terminated|timed out|temporarily|quota will reset",
);
/// Captures an HTTP error status that a message mentions.
const STATUS_IN_TEXT: &str = r#"(?:status|http|error|code)"?[: ]{1,3}([45]\d\d)\b|^([45]\d\d) "#;

/// Decides why a call failed. `own_patterns` are the harness's, and precede the built-in ones.
pub fn classify(evidence: &Evidence, own_patterns: &[ErrorPattern]) -> Failure {
    // The error event comes first, because standard error also holds harmless warnings.
    if let Some(error) = evidence.error
        && let Some(found) = recognise(error, evidence.http_status, own_patterns)
    {
        // All of the event is kept, since the time at which a limit resets may be on a later line.
        return Failure::new(found.kind, on_one_line(error));
    }
    let stderr = console::strip_ansi_codes(evidence.stderr);
    if let Some(found) = recognise(&stderr, None, own_patterns) {
        return Failure::new(found.kind, on_one_line(line_at(&stderr, found.offset)));
    }
    let (kind, mut message) = match evidence.exit_code {
        _ if evidence.error.is_some() => (FailureKind::Unknown, "it reported an error".to_owned()),
        Some(0) => (
            FailureKind::NoAnswer,
            "it exited without an answer".to_owned(),
        ),
        Some(code) => (FailureKind::Unknown, format!("it exited with code {code}")),
        None => (FailureKind::Unknown, "it was ended by a signal".to_owned()),
    };
    let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
    if let Some(detail) = evidence.error.or(last_line) {
        message += &format!(": {}", text::headline(detail, 500));
    }
    Failure::new(kind, message)
}

fn on_one_line(message: &str) -> String {
    let words: Vec<_> = message.split_whitespace().collect();
    text::headline(&words.join(" "), 500)
}

/// The line of `text` that holds the byte at `offset`.
fn line_at(text: &str, offset: usize) -> &str {
    let start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    text[start..].lines().next().unwrap_or_default()
}

/// A failure that was recognised in a text.
struct Recognised {
    kind: FailureKind,
    /// Where in the text the words begin that show it.
    offset: usize,
}

fn recognise(
    text: &str,
    http_status: Option<u16>,
    own_patterns: &[ErrorPattern],
) -> Option<Recognised> {
    let find = |kind: FailureKind, pattern: &str| {
        let offset = compile_pattern(pattern)?.find(text)?.start();
        Some(Recognised { kind, offset })
    };
    let own = own_patterns
        .iter()
        .map(|error| (error.kind.into(), &*error.pattern));
    own.chain(PATTERNS.iter().copied())
        .find_map(|(kind, pattern)| find(kind, pattern))
        .or_else(|| recognise_status(text, http_status))
        .or_else(|| find(FailureKind::Transient, TRANSIENT))
}

/// Goes by the HTTP status that the harness reported, or else by one that the text mentions.
fn recognise_status(text: &str, reported: Option<u16>) -> Option<Recognised> {
    let captures = compile_pattern(STATUS_IN_TEXT)?.captures(text);
    let mentioned = captures.and_then(|found| found.get(1).or(found.get(2)));
    let status = match reported {
        Some(status) => status,
        None => mentioned?.as_str().parse().ok()?,
    };
    let kind = match status {
        401..=403 => FailureKind::Auth,
        404 => FailureKind::Setup,
        408 | 429 | 500.. => FailureKind::Transient,
        _ => return None,
    };
    let offset = mentioned.map_or(0, |digits| digits.start());
    Some(Recognised { kind, offset })
}

/// Compiles a harness's pattern, which ignores case and whose `^` and `$` match on every line.
pub(super) fn compile_pattern(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern)
        .case_insensitive(true)
        .multi_line(true)
        .build()
        .ok()
}

impl Failure {
    /// Adds to the message what the user can do about the failure.
    pub fn with_fix(mut self, harness: &Harness) -> Self {
        if let Some(fix) = self.suggest_fix(harness) {
            self.message += &format!(". To fix it: {fix}");
        }
        self
    }

    fn suggest_fix(&self, harness: &Harness) -> Option<String> {
        let name = &harness.name;
        let says =
            |pattern| compile_pattern(pattern).is_some_and(|regex| regex.is_match(&self.message));
        Some(match self.kind {
            FailureKind::Auth if says(NO_CREDIT) => "add credit to the account".to_owned(),
            FailureKind::Auth => match &harness.login {
                Some(login) => login.clone(),
                None => format!("check the key in {}", harness.api_key_env.as_ref()?),
            },
            FailureKind::Setup if says(BAD_FLAG) => format!(
                "its flags may have changed; override them under `harnesses.{name}.args` in the \
                 workflow or your config (`flow doctor --json` shows the command line)"
            ),
            FailureKind::Setup if self.message.contains("root") => {
                "use `access: write`, or another user".to_owned()
            }
            FailureKind::Setup => {
                format!("check the model's name, and that {name} works by itself")
            }
            _ => return None,
        })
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
            (
                "HTTP 429: You exceeded your current quota (insufficient_quota)",
                FailureKind::Auth,
            ),
            (
                "429 You exceeded your current quota. Read https://platform.openai.com/docs",
                FailureKind::Auth,
            ),
            (
                "You exceeded your current quota. See https://ai.google.dev/gemini-api",
                FailureKind::Quota,
            ),
            (
                "Quota exceeded. Check your plan and billing details.",
                FailureKind::Quota,
            ),
            (
                "status 429: Quota exceeded for quota metric 'requests per minute'",
                FailureKind::Transient,
            ),
            ("Disk quota exceeded", FailureKind::Unknown),
            (
                "You hit your spend cap set by the owner of your workspace.",
                FailureKind::Quota,
            ),
            ("HTTP 403: Budget limit exceeded", FailureKind::Quota),
            (
                "Codex ran out of room in the model's context window.",
                FailureKind::ConversationGone,
            ),
            ("Prompt is too long", FailureKind::ConversationGone),
            (
                "403 openai/gpt-5 requires moderation on OpenAI. Your input was flagged",
                FailureKind::NoAnswer,
            ),
            ("402 in_flight_budget_exhausted", FailureKind::Transient),
            ("402 Insufficient credits", FailureKind::Auth),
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
