//! The signal with which the engine ends a call early.

use std::cell::Cell;

use tokio_util::sync::CancellationToken;

use crate::model::CancelReason;

/// Ends a call early, whether it is queued or running.
#[derive(Default)]
pub struct Cancellation {
    token: CancellationToken,
    reason: Cell<Option<CancelReason>>,
}

impl Cancellation {
    /// Cancels the call. If it is cancelled more than once, the first reason stands.
    pub fn cancel(&self, reason: CancelReason) {
        if self.reason.get().is_none() {
            self.reason.set(Some(reason));
        }
        self.token.cancel();
    }

    /// Why the call was cancelled. None if it has not been.
    pub fn reason(&self) -> Option<CancelReason> {
        self.reason.get()
    }

    /// Waits until the call is cancelled.
    pub async fn cancelled(&self) -> CancelReason {
        self.token.cancelled().await;
        self.reason().unwrap_or(CancelReason::WithRun)
    }
}
