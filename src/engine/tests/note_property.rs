//! Notes, stops and crashes at random moments.
//!
//! The agents are judged by their prompts and their files, and not by what the journal says that
//! they were told.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use serde_json::json;

use super::fake_history::Files;
use super::simulation::{
    Act, Circumstances, FinishedRun, Intervention, compile_workflow, simulate,
};
use crate::base::damaged_text::config;
use crate::engine::Stop;
use crate::model::{Failure, Note, Request, Role, RunStatus, Work};
use crate::store::{CallState, NoteState};

/// About how many events a run of the workflow has.
const EVENTS: u64 = 150;

/// The paths that a note may be sent to. None is for all.
const ADDRESSES: [Option<&str>; 8] = [
    None,
    None,
    Some("first"),
    Some("items"),
    Some("items/each[1]"),
    Some("team"),
    Some("team/task[b]"),
    Some("last"),
];

/// Each phase, item and task that has an author.
const WORK: [&str; 6] = [
    "first",
    "items/each[0]",
    "items/each[1]",
    "team/task[a]",
    "team/task[b]",
    "last",
];

#[derive(Clone, Copy, Debug)]
struct Gates {
    has_check: bool,
    has_review: bool,
    /// Whether the first round is rejected, so that a note which cost a round would fail the work.
    needs_every_round: bool,
}

fn workflow_of(gates: Gates) -> String {
    let agent = json!({ "agent": "claude", "prompt": "Work." });
    let mut phases = json!({
        "first": agent,
        "items": agent,
        "team": {
            "workers": [{ "agent": "claude", "count": 2 }],
            "queue": { "tasks": [{ "id": "a", "summary": "A" }, { "id": "b", "summary": "B" }] },
        },
        "last": agent,
    });
    phases["items"]["for_each"] = json!([0, 1]);
    phases["items"]["needs"] = "first".into();
    phases["last"]["needs"] = json!(["items", "team"]);
    for phase in phases.as_object_mut().unwrap().values_mut() {
        if gates.has_check {
            phase["check"] = "true".into();
        }
        if gates.has_review {
            phase["review"] = json!({ "candidates": ["codex"] });
            phase["max_rounds"] = (1 + u32::from(gates.needs_every_round)).into();
        }
    }
    json!({ "phases": phases }).to_string()
}

fn any_interventions() -> impl Strategy<Value = Vec<Intervention>> {
    let note = (prop::sample::select(&ADDRESSES[..]), any::<bool>());
    let act = prop_oneof![
        4 => note.prop_map(|(phase, ends_calls)| Act::Tell(Note {
            phase: phase.map(str::to_owned),
            ends_calls,
            ..Note::default()
        })),
        1 => Just(Act::Stop(Stop::AfterCalls)),
        1 => Just(Act::Stop(Stop::Now)),
    ];
    prop::collection::vec((1..EVENTS, act), 1..7).prop_map(|mut acts| {
        acts.sort_by_key(|(after_events, _)| *after_events);
        let numbered = |(number, (after_events, mut act))| {
            if let Act::Tell(note) = &mut act {
                note.receipt = number;
                note.text = format!("NOTE-{number}");
            }
            Intervention { after_events, act }
        };
        (1..).zip(acts).map(numbered).collect()
    })
}

/// The name in [`WORK`] of the work that a call is for.
fn work_of(request: &Request) -> String {
    match &request.task {
        Some(task) => format!("{}/task[{task}]", request.phase),
        None => request.phase.clone(),
    }
}

/// A call's prompt, without any copy of earlier turns.
fn new_part_of_prompt(request: &Request) -> &str {
    let Work::Agent { prompt, .. } = &request.work else {
        return "";
    };
    prompt.rsplit("</earlier_turns>").next().unwrap()
}

/// The name is in lower case, since a worker's prompt lists files, and must not seem to hold a note.
fn file_for_note(work: &str, note: &str) -> String {
    format!("{work} {}", note.to_lowercase())
}

/// An author adds a file for its round, and one for each note in its prompt.
fn play(gates: Gates, request: &Request, files: &mut Files) -> Result<String, Failure> {
    if request.role == Role::Reviewer {
        let rejects = gates.needs_every_round && request.round == 1;
        let verdict = if rejects { "NEEDS_CHANGES" } else { "APPROVED" };
        return Ok(format!("VERDICT: {verdict}"));
    }
    if request.role.is_author() {
        let work = work_of(request);
        files.insert(format!("{work} round {}", request.round), String::new());
        let words = new_part_of_prompt(request).split_whitespace();
        for note in words.filter(|word| word.starts_with("NOTE-")) {
            files.insert(file_for_note(&work, note), String::new());
        }
    }
    Ok("Done.".to_owned())
}

fn is_under(work: &str, address: &str) -> bool {
    work == address || work.starts_with(&format!("{address}/"))
}

fn check_note_for_work(run: &FinishedRun, note: &NoteState, work: &str) {
    let text = &note.note.text;
    let is_for_work = |request: &Request| work_of(request) == work;
    let answered = run
        .calls
        .iter()
        .filter(|call| is_for_work(&call.request) && call.outcome.failure.is_none());
    let times_given = answered
        .clone()
        .filter(|call| call.request.role.is_author())
        .filter(|call| new_part_of_prompt(&call.request).contains(text))
        .count();
    let is_promised = note.recipients.iter().any(|it| is_under(work, &it.phase));
    let is_addressed = note.note.phase.as_ref().is_none_or(|it| is_under(work, it));
    let is_promised = is_promised && is_addressed;
    assert_eq!(times_given, usize::from(is_promised), "{text} for {work}");

    let later_call = |call: &CallState| is_for_work(&call.request) && call.seq > note.seq;
    if is_addressed && run.state.calls.values().any(later_call) {
        assert!(is_promised, "{work} went on without {text}");
    }
    let file = file_for_note(work, text);
    assert_eq!(run.final_files().contains_key(&file), is_promised, "{file}");
    let mut reviews = answered.filter(|call| call.request.role == Role::Reviewer);
    if let Some(approval) = reviews.next_back().filter(|_| is_promised) {
        assert!(approval.starting_files.contains_key(&file), "{file}");
        let guidance = format!("<from_the_person>\n{text}");
        assert!(
            new_part_of_prompt(&approval.request).contains(&guidance),
            "{file}"
        );
    }
}

fn check(gates: Gates, circumstances: &Circumstances) {
    let plan = compile_workflow(&workflow_of(gates)).unwrap();
    let run = simulate(&plan, circumstances, &|request, files| {
        play(gates, request, files)
    });
    assert_eq!(
        run.ending.status,
        RunStatus::Succeeded,
        "{:?}",
        run.ending.reason
    );

    let mut receipts = HashSet::new();
    for note in &run.state.notes {
        assert!(receipts.insert(note.note.receipt));
        assert!(!note.heard_by.is_empty(), "nobody got {}", note.note.text);
        for work in WORK {
            check_note_for_work(&run, note, work);
        }
    }

    // An author answers once in each round, and again only for a note. Any files are checked, and
    // reviewed, once in a round.
    let mut answers = BTreeMap::<_, u32>::new();
    for call in run
        .calls
        .iter()
        .filter(|call| call.outcome.failure.is_none())
    {
        let request = &call.request;
        let files = match request.role.is_author() {
            true if new_part_of_prompt(request).contains("NOTE-") => continue,
            true => None,
            false => request.start.as_ref().map(ToString::to_string),
        };
        let key = (
            work_of(request),
            request.role.to_string(),
            request.round,
            files,
        );
        *answers.entry(key).or_default() += 1;
    }
    answers.retain(|_, count| *count > 1);
    assert!(answers.is_empty(), "repeated: {answers:?}");
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn each_note_reaches_its_agents_once_before_their_work_passes(
        (has_check, has_review, needs_every_round) in any::<(bool, bool, bool)>(),
        circumstances in Circumstances::any(EVENTS / 2),
        interventions in any_interventions(),
    ) {
        let gates = Gates { has_check, has_review, needs_every_round };
        check(gates, &Circumstances { interventions, ..circumstances });
    }
}
