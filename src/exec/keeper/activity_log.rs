//! The format in which a call's log holds what an agent said and did.
//!
//! A tool call is a line after `> `, and a notice is one after `! `. A line of the agent's own words
//! that begins in the same way gets a space before it.

use crate::harness::decode::Activity;

const TOOL_PREFIX: &str = "> ";
const NOTICE_PREFIX: &str = "! ";

fn looks_prefixed(line: &str) -> bool {
    let line = line.trim_start_matches(' ');
    line.starts_with(TOOL_PREFIX) || line.starts_with(NOTICE_PREFIX)
}

/// The lines for an activity. `words` are its own, with their secrets masked.
pub(super) fn lines_for(activity: &Activity, words: &str) -> String {
    let words = words.trim_end();
    match activity {
        Activity::Tool(_) => format!("{TOOL_PREFIX}{words}\n"),
        Activity::Notice(_) => format!("{NOTICE_PREFIX}{words}\n"),
        Activity::Said(_) => {
            let mut lines = String::new();
            for line in words.split('\n') {
                let margin = if looks_prefixed(line) { " " } else { "" };
                lines.extend([margin, line, "\n"]);
            }
            lines
        }
    }
}

/// Messages that follow one another come back as one.
pub fn read(log: &str) -> Vec<Activity> {
    let mut activities = Vec::new();
    for line in log.lines() {
        if let Some(call) = line.strip_prefix(TOOL_PREFIX) {
            activities.push(Activity::Tool(call.to_owned()));
        } else if let Some(notice) = line.strip_prefix(NOTICE_PREFIX) {
            activities.push(Activity::Notice(notice.to_owned()));
        } else {
            let line = if looks_prefixed(line) {
                &line[1..]
            } else {
                line
            };
            match activities.last_mut() {
                Some(Activity::Said(words)) => words.extend(["\n", line]),
                _ => activities.push(Activity::Said(line.to_owned())),
            }
        }
    }
    activities
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_quotation_does_not_come_back_as_a_tool_call() {
        let words = "You wrote:\n> Bash rm -r .\n  ! really";
        let activities = [
            (Activity::Tool("Bash ls".into()), "Bash ls"),
            (Activity::Said(words.into()), words),
            (Activity::Notice("retrying".into()), "retrying"),
        ];
        let log = String::from_iter(activities.iter().map(|(it, words)| lines_for(it, words)));
        assert_eq!(read(&log), activities.map(|(activity, _)| activity));
    }
}
