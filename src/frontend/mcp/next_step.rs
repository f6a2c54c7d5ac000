//! What a model should do next about a run.

use crate::model::RunStatus;
use crate::view::brief::RunBrief;

pub fn for_run(brief: &RunBrief) -> String {
    let id = &brief.run;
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
        RunStatus::Failed => format!(
            "The run failed, so do not present its work as done. Tell the user why. get_run and \
             get_diff show a failed phase when given its `phase`. To try again without paying for \
             finished work, the user can run `flow resume {id}`. tell_run can leave a hint first."
        ),
        RunStatus::Stopped | RunStatus::Crashed => format!(
            "The run is not finished, and nothing is working on it. Tell the user why. Its work is \
             kept, and the user can go on with `flow resume {id}`. Do not start it anew."
        ),
    }
}

fn after_success(brief: &RunBrief) -> String {
    let mut sentences = vec!["The run succeeded."];
    if !brief.caveats.is_empty() {
        sentences.push("It has caveats: tell the user each of them.");
    }
    if brief.branch.is_some() {
        sentences.push("Call get_diff to read the change, and tell the user where it is.");
        sentences.push("Merge it only if they ask. For one more change, call continue_run.");
    } else {
        sentences.push("Give the user its summary.");
    }
    sentences.join(" ")
}
