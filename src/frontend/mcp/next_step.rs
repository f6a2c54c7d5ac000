//! What a model should do next about a run.

use crate::model::RunStatus;
use crate::view::brief::RunBrief;
use crate::view::status::UnitStatus;

const HOW_TO_GO_ON: &str = "Finished work is kept. `user_commands` lists how the user can go on.";

pub fn for_run(brief: &RunBrief) -> String {
    if brief.is_stopping {
        let id = &brief.run;
        return format!(
            "The run stops when its running calls end. Call wait_for_run, or tell the user that \
             `flow kill {id}` ends them now."
        );
    }
    if !brief.questions.is_empty() {
        return "The run has a question for the user. Show them its text and its possible answers, \
                and wait for their reply. Then call answer_question. Do not answer for them."
            .to_owned();
    }
    match brief.status {
        RunStatus::Running if brief.pr_url.is_some() => {
            "The run is following its pull request, which can take days. Give the user its \
             address. There is no need to wait."
                .to_owned()
        }
        RunStatus::Running | RunStatus::Waiting => {
            "The run is not finished. Call wait_for_run. It also goes on without you, so you may \
             give the user its id and stop waiting."
                .to_owned()
        }
        RunStatus::Succeeded => after_success(brief),
        RunStatus::Failed if brief.has_only_failed_to_land => format!(
            "The work is finished and on its branch, but it could not be merged or proposed. Tell \
             the user why. get_diff shows the change. {HOW_TO_GO_ON}"
        ),
        RunStatus::Failed => format!(
            "The run did not pass, so do not present its work as done. A rejected review or an \
             answer of no ends a run this way too. Tell the user why, from `summary`. {HOW_TO_GO_ON}"
        ),
        RunStatus::Stopped | RunStatus::Crashed => format!(
            "The run is not finished, and will not go on by itself. Tell the user why, from \
             `summary`. Do not start it anew. {HOW_TO_GO_ON}"
        ),
    }
}

fn after_success(brief: &RunBrief) -> String {
    let mut sentences = vec!["The run succeeded."];
    if !brief.caveats.is_empty() {
        sentences.push("It has caveats: tell the user each of them.");
    }
    if brief.is_merged {
        sentences.push("Its work is already merged: tell the user so. get_diff shows the change.");
    } else if brief.branch.is_some() {
        sentences.push("Call get_diff to read the change, and tell the user where it is.");
        sentences.push("Merge it only if they ask.");
    } else {
        sentences.push("Give the user its summary and its output.");
    }
    if brief.can_be_followed_up {
        sentences.push("For one more change, call continue_run.");
    }
    sentences.join(" ")
}

/// A sentence that points to the work which a run's diff leaves out. None if there is none.
pub fn for_unfinished_work(brief: &RunBrief) -> Option<String> {
    let is_unfinished = |status: &UnitStatus| {
        !matches!(
            status,
            UnitStatus::Succeeded | UnitStatus::Skipped | UnitStatus::Blocked
        )
    };
    let (phase, _) = brief
        .phases
        .iter()
        .find(|(_, status)| is_unfinished(status))?;
    Some(format!(
        "Work that failed or has not ended is left out: to see it, call get_diff with `phase` set to `{phase}`."
    ))
}
