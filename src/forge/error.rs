//! How a request to a forge fails, and the retrying of those that may yet succeed.

use std::time::Duration;

use crate::base::error::Error;

pub type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// The pauses between the tries of [`with_retries`], where the forge names none.
const PAUSES: [Duration; 3] = [
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(9),
];
/// The longest `Retry-After` that [`with_retries`] waits for.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ForgeError {
    /// An outage or a rate limit.
    #[error("the forge is not available: {why}")]
    Unavailable {
        why: String,
        retry_after: Option<Duration>,
    },
    /// The same request would be refused again.
    #[error("the forge refuses: {why}")]
    Refused { status: u16, why: String },
}

impl ForgeError {
    pub(super) fn unavailable(why: impl ToString) -> Self {
        Self::Unavailable {
            why: why.to_string(),
            retry_after: None,
        }
    }

    pub fn has_status(&self, statuses: &[u16]) -> bool {
        matches!(self, Self::Refused { status, .. } if statuses.contains(status))
    }
}

impl From<ForgeError> for Error {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Unavailable { .. } => Self::new(error.to_string()),
            ForgeError::Refused { .. } => Self::usage(error.to_string()),
        }
    }
}

/// Does `work`, and again after a short outage. A request that got no answer may have had its
/// effect, so `work` must look before it posts.
pub async fn with_retries<T>(work: impl AsyncFn() -> Result<T>) -> Result<T> {
    for pause in PAUSES {
        match work().await {
            Err(ForgeError::Unavailable { retry_after, .. })
                if retry_after.is_none_or(|wait| wait <= LONGEST_PAUSE) =>
            {
                tokio::time::sleep(retry_after.unwrap_or(pause)).await
            }
            ended => return ended,
        }
    }
    work().await
}
