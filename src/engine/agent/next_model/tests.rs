use std::rc::Rc;

use super::*;
use crate::engine::context::Context;
use crate::engine::tests::model;
use crate::language::plan::Timeouts;
use crate::model::{Access, CallId, Outcome, Role, UnitPath, Work};
use FailureKind::{Auth, Cancelled, Quota, Transient, Unknown, Workspace};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const HOUR: Duration = Duration::from_secs(3600);

fn opus() -> Model {
    model("claude", "opus")
}

fn gpt() -> Model {
    model("codex", "gpt")
}

/// A call that started and ended at [`NOW`].
fn call_with(model: Model, outcome: Outcome) -> CallState {
    let work = Work::Agent {
        model,
        access: Access::Read,
        transport: None,
        prompt: String::new(),
        session: None,
        attached_diff: None,
    };
    let limits = Timeouts::default().for_agent();
    CallState {
        id: CallId(1),
        seq: 1,
        notes: Vec::new(),
        path: UnitPath::default(),
        request: Rc::new(Context::default().request(Role::Agent, work, None, limits)),
        worktree_id: None,
        runner: None,
        opened_at: NOW,
        started_at: Some(NOW),
        ended_at: Some(NOW),
        outcome: Some(Rc::new(outcome)),
    }
}

fn failed(model: Model, kind: FailureKind) -> CallState {
    call_with(model, Outcome::not_run(Failure::new(kind, "it failed")))
}

fn failed_until(model: Model, kind: FailureKind, reset_after: Duration) -> CallState {
    let failure = Failure {
        resets_at: Some(NOW + reset_after),
        ..Failure::new(kind, "it failed")
    };
    call_with(model, Outcome::not_run(failure))
}

fn next(calls: &[CallState]) -> AfterFailure {
    after_failure(calls, NOW, &mut fastrand::Rng::with_seed(1))
}

/// The seconds that the same model is retried after.
fn wait_before_retry(calls: &[CallState]) -> f64 {
    match next(calls) {
        AfterFailure::RetryAfter(_, wait) => wait.as_secs_f64(),
        other => panic!("there is no retry, but {other:?}"),
    }
}

#[test]
fn a_transient_failure_gets_two_more_tries_with_a_longer_wait_each() {
    let calls = vec![failed(opus(), Transient); 3];
    assert!((1.0..1.25).contains(&wait_before_retry(&calls[..1])));
    assert!((4.0..5.0).contains(&wait_before_retry(&calls[..2])));
    assert_eq!(next(&calls), AfterFailure::NextModel);
}

#[test]
fn each_model_has_its_own_tries() {
    let mut calls = vec![failed(opus(), Transient); 3];
    calls.push(failed(gpt(), Transient));
    assert!((1.0..1.25).contains(&wait_before_retry(&calls)));
}

#[test]
fn a_server_that_says_when_to_retry_is_heeded() {
    let calls = [failed_until(opus(), Transient, Duration::from_secs(30))];
    assert_eq!(wait_before_retry(&calls), 30.0);
}

#[test]
fn a_locked_database_gets_ten_tries() {
    let locked = Outcome::not_run(Failure::new(Transient, "database is locked"));
    let calls = vec![call_with(opus(), locked); 10];
    assert!(wait_before_retry(&calls[..9]) < 10.0);
    assert_eq!(next(&calls), AfterFailure::NextModel);
}

#[test]
fn a_failure_of_the_model_goes_to_the_next() {
    for kind in [Auth, Quota, Unknown] {
        assert_eq!(next(&[failed(opus(), kind)]), AfterFailure::NextModel);
    }
}

#[test]
fn a_failure_that_no_model_can_mend_ends_the_turn() {
    for kind in [Workspace, Cancelled] {
        assert_eq!(next(&[failed(opus(), kind)]), AfterFailure::GiveUp);
    }
}

#[test]
fn refused_work_is_explained_only_once() {
    let refused = Outcome {
        refusal: Some("it left a rebase unfinished".to_owned()),
        ..Outcome::not_run(Failure::new(Workspace, "its work was refused"))
    };
    let calls = vec![call_with(opus(), refused); 2];
    assert_eq!(next(&calls[..1]), AfterFailure::Explain(opus()));
    assert_eq!(next(&calls), AfterFailure::GiveUp);
}

#[test]
fn a_model_that_was_called_or_ruled_out_is_passed_over() {
    let haiku = model("claude", "haiku");
    let calls = [failed(opus(), Unknown)];
    let ruled_out = [(gpt(), Failure::new(Unknown, "it failed"))];
    let chain = [opus(), gpt(), haiku.clone()];
    assert_eq!(first_untried(chain, &calls, &ruled_out), Some(haiku));
}

#[test]
fn a_usage_limit_is_waited_for_when_the_other_models_cannot_work() {
    let calls = [failed_until(opus(), Quota, HOUR), failed(gpt(), Auth)];
    let wait = ResetWait {
        models: vec![opus()],
        deadline: NOW + 2 * HOUR,
    };
    assert_eq!(reset_wait(&calls, 2 * HOUR), Some(wait));
}

#[test]
fn nothing_is_waited_for_if_a_model_failed_at_the_work_itself() {
    let calls = [failed_until(opus(), Quota, HOUR), failed(gpt(), Unknown)];
    assert_eq!(reset_wait(&calls, 2 * HOUR), None);
}

#[test]
fn a_limit_that_keeps_coming_back_is_given_up_on() {
    let calls = vec![failed_until(opus(), Quota, HOUR); 10];
    assert!(reset_wait(&calls[..9], 2 * HOUR).is_some());
    assert_eq!(reset_wait(&calls, 2 * HOUR), None);
}
