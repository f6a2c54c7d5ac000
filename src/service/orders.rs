//! The sender's side of orders: hands one to a run's engine, and waits for the reply.

use std::time::{Duration, Instant};

use super::Runs;
use crate::base::error::{Error, Result};
use crate::model::{Order, OrderReply};
use crate::store::OrderProgress;

/// How long to wait for an engine or a keeper that should act at once.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// How an order ended, if it was no error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OrderOutcome {
    Accepted,
    /// What the order is about has ended, so the engine did nothing.
    TooLate,
    /// The run has no engine, or it ended before it read the order. The caller may take the run's
    /// lock and act itself.
    NoEngine,
}

/// Sends an order, and waits for as long as the engine lives.
pub async fn send(runs: &Runs, run: &str, order: &Order) -> Result<OrderOutcome> {
    if !runs.is_live(run) {
        return Ok(OrderOutcome::NoEngine);
    }
    let id = runs.store.send_order(run, order)?;
    loop {
        // The lock is tested first, because an engine may reply and then end at once.
        let was_live = runs.is_live(run);
        match runs.store.order_progress(id)? {
            OrderProgress::Replied(reply) => return outcome_of(reply, run),
            OrderProgress::TakenWithoutReply if order.is_known_to_first_release() => {
                return Ok(OrderOutcome::Accepted);
            }
            OrderProgress::TakenWithoutReply => return Err(engine_is_older(run)),
            OrderProgress::Waiting if !was_live => return Ok(OrderOutcome::NoEngine),
            OrderProgress::Waiting => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

/// Like [`send`], but gives up on an engine that does not respond. The order stays for the engine
/// to find.
pub async fn send_with_timeout(runs: &Runs, run: &str, order: &Order) -> Result<OrderOutcome> {
    let sent = tokio::time::timeout(RESPONSE_TIMEOUT, send(runs, run, order)).await;
    sent.map_err(|_| no_response(run))?
}

/// Waits until an engine or a keeper has done what it was told to.
pub async fn wait_for_effect(run: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_done()? {
        if began.elapsed() > RESPONSE_TIMEOUT {
            return Err(no_response(run));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

fn outcome_of(reply: OrderReply, run: &str) -> Result<OrderOutcome> {
    match reply {
        OrderReply::Accepted => Ok(OrderOutcome::Accepted),
        OrderReply::TooLate => Ok(OrderOutcome::TooLate),
        OrderReply::EngineGone => Ok(OrderOutcome::NoEngine),
        OrderReply::Failed { reason } => Err(Error::new(format!(
            "the engine of run {run} could not do that: {reason}"
        ))),
        OrderReply::Unknown => Err(engine_is_older(run)),
    }
}

fn engine_is_older(run: &str) -> Error {
    let message = format!("the engine of run {run} is an older flow, which cannot do that");
    let help = format!("`flow stop {run}` and `flow resume {run}` give it this version");
    Error::new(message).help(help)
}

fn no_response(run: &str) -> Error {
    let seconds = RESPONSE_TIMEOUT.as_secs();
    Error::new(format!("run {run} has not responded for {seconds}s"))
        .help("it may be suspended; it will act on this when it wakes")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::lock::Lock;
    use crate::machine::Home;

    const RUN: &str = "run";

    /// A state folder in which the test holds the run's lock, as an engine would.
    struct LiveRun {
        runs: Runs,
        lock: Option<Lock>,
        _scratch: tempfile::TempDir,
    }

    async fn live_run() -> LiveRun {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home {
            dir: scratch.path().to_owned(),
            config_path: scratch.path().join("config.yaml"),
            shared: None,
            outside_worktrees: None,
        };
        let runs = Runs::open(&home).unwrap();
        let lock = runs.lock(RUN).await.unwrap();
        LiveRun {
            runs,
            lock,
            _scratch: scratch,
        }
    }

    /// Sends an order, and runs `engine` once the order is in the journal.
    async fn send_while(runs: &Runs, engine: impl Future<Output = ()>) -> Result<OrderOutcome> {
        tokio::join!(biased; send(runs, RUN, &Order::Stop), engine).0
    }

    async fn reply_to_only_order(runs: &Runs, reply: OrderReply) {
        let orders = runs.store.orders_after(RUN, None).unwrap();
        assert_eq!(orders.len(), 1);
        runs.store.reply_to_order(orders[0].id, &reply).unwrap();
    }

    #[tokio::test]
    async fn an_order_that_the_engine_does_not_know_is_an_error_that_names_the_fix() {
        let run = live_run().await;
        let engine = reply_to_only_order(&run.runs, OrderReply::Unknown);
        let error = send_while(&run.runs, engine).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            "the engine of run run is an older flow, which cannot do that; \
             `flow stop run` and `flow resume run` give it this version"
        );
    }

    #[tokio::test]
    async fn a_reply_counts_even_if_the_engine_has_ended_since() {
        let mut run = live_run().await;
        let engine = async {
            reply_to_only_order(&run.runs, OrderReply::Accepted).await;
            run.lock = None;
        };
        let outcome = send_while(&run.runs, engine).await.unwrap();
        assert_eq!(outcome, OrderOutcome::Accepted);
    }

    #[tokio::test]
    async fn an_order_that_the_engine_never_read_is_not_accepted() {
        let mut run = live_run().await;
        let engine = async { run.lock = None };
        let outcome = send_while(&run.runs, engine).await.unwrap();
        assert_eq!(outcome, OrderOutcome::NoEngine);
    }

    #[tokio::test]
    async fn an_order_for_one_engine_does_not_reach_the_next() {
        let mut run = live_run().await;
        let crash_and_resume = async {
            run.lock = None;
            run.lock = run.runs.lock(RUN).await.unwrap();
        };
        let outcome = send_while(&run.runs, crash_and_resume).await.unwrap();
        assert_eq!(outcome, OrderOutcome::NoEngine);
        assert!(run.runs.store.orders_after(RUN, None).unwrap().is_empty());
    }

    #[tokio::test]
    async fn an_engine_of_the_first_release_accepts_an_order_by_deleting_it() {
        let run = live_run().await;
        let engine = async {
            let journal = rusqlite::Connection::open(run.runs.home.journal()).unwrap();
            assert_eq!(journal.execute("DELETE FROM orders", []).unwrap(), 1);
        };
        let outcome = send_while(&run.runs, engine).await.unwrap();
        assert_eq!(outcome, OrderOutcome::Accepted);
    }
}
