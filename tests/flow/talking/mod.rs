//! A person talks to a run: notes, follow-ups, revisions, edits by hand, and agents that ask.

mod asking;
mod by_hand;
mod follow_up_landing;
mod follow_ups;
mod interrupted;
mod notes;
mod only;
mod revisions;

use crate::support::*;

/// Puts a stand-in for claude on the PATH, which keeps sessions. Each call adds a line such
/// as `build new` or `build resumed` to the note `calls`, and its prompt to the note `prompts`.
/// `script` runs in the middle of the call, and may set `reply`.
fn claude(project: &Project, script: &str) {
    project.program(
        "claude",
        &format!(
            r#"
prompt=$(cat)
session=s$$ how=new
while [ $# -gt 0 ]; do [ "$1" != --resume ] || session=$2 how=resumed; shift; done
echo '{{"type": "system", "subtype": "init", "session_id": "'$session'"}}'
printf '%s\n\036' "$prompt" >>"$NOTES/prompts"
note calls "$FLOW_PHASE $how"
reply=done
{script}
echo '{{"type": "result", "subtype": "success", "is_error": false, "session_id": "'$session'", "result": "'"$reply"'"}}'
"#
        ),
    );
}

/// The prompt of each call to the stand-in for [`claude`].
fn prompts(project: &Project) -> Vec<String> {
    let all = project.note("prompts");
    all.split_terminator('\u{1e}').map(str::to_owned).collect()
}
