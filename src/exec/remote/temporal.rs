//! The connection to Temporal, and the one kind of activity that flow has.

use std::time::Duration;

use temporalio_client::errors::{
    ActivityInteractionError, ActivityResultError, StartActivityError,
};
use temporalio_client::tonic::{Code, Status};
use temporalio_client::{
    ActivityCancelOptions, ActivityDescribeOptions, ActivityExecutionInfoLike,
    ActivityExecutionStatus, ActivityIdConflictPolicy, ActivityStartOptions, Client, ClientOptions,
    Connection, ConnectionOptions, RetryOptions, RetryPolicy,
};
use temporalio_common::envconfig::load_client_config_profile;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::{OnceCell, mpsc, oneshot};

use super::protocol::{Envelope, Heartbeat, Message, Reply, version};
use super::unreachable;
use crate::base::error::{Error, Result};
use crate::language::workflow::config::Temporal;
use crate::model::{CancelReason, RunnerId};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
/// How long a runner may be silent before it is asked whether it still has its call.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);
/// The time limit that Temporal requires of an activity. The keeper enforces the real one.
const LONGEST_CALL: Duration = Duration::from_secs(365 * 24 * 3600);

/// A message that has come to a runner. Dropping `reply` fails its activity.
pub struct IncomingMessage {
    pub context: ActivityContext,
    pub envelope: Envelope,
    pub reply: oneshot::Sender<Reply>,
}

/// Forwards activities to the runner's own task, whose state is not `Send` as the SDK requires.
pub struct ActivityForwarder(pub mpsc::UnboundedSender<IncomingMessage>);

#[activities]
impl ActivityForwarder {
    #[activity(name = "flow")]
    pub async fn deliver(
        self: std::sync::Arc<Self>,
        context: ActivityContext,
        envelope: Envelope,
    ) -> Result<Reply, ActivityError> {
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send(IncomingMessage {
            context,
            envelope,
            reply,
        });
        Ok(replied.await?)
    }
}

/// What has become of the activity that carries a message.
pub enum ActivityState {
    /// No runner has reported on it yet.
    Waiting,
    /// A runner is at work on it, and this is its latest heartbeat.
    Taken(Box<Heartbeat>),
    Answered(Reply),
    /// No runner took it in time.
    Unclaimed,
    /// Its runner fell silent, or the server has forgotten it.
    Lost(Option<RunnerId>),
    /// It was cancelled. There is a reason only if that was meant to cancel the call too.
    Cancelled(Option<CancelReason>),
}

/// What the cancellation of an activity asks of the runner that has it.
pub enum CancelRequest {
    /// Cancel the call.
    CancelCall(CancelReason),
    /// Go on with the call, and answer the activity when the call ends.
    Continue,
    /// Go on with the call. The activity is over, so nobody waits for its answer.
    StopReporting,
}

/// A connection to the Temporal server, which is made when it is first used.
pub struct TemporalClient {
    connection: ConnectionOptions,
    pub namespace: String,
    client: OnceCell<Client>,
}

impl TemporalClient {
    /// Environment variables override flow's config, which overrides Temporal's own config file.
    pub fn new(config: Option<&Temporal>) -> Result<Self> {
        let invalid = |error| {
            Error::usage(format!("cannot use the settings for Temporal: {error}"))
                .help("check `temporal` in the config file, and the TEMPORAL_ variables")
        };
        let mut profile = load_client_config_profile(Default::default(), None).map_err(invalid)?;
        let config = config.cloned().unwrap_or_default();
        if std::env::var_os("TEMPORAL_ADDRESS").is_none() {
            profile.address = config.address.or(profile.address);
        }
        let mut namespace = profile.namespace.take();
        if std::env::var_os("TEMPORAL_NAMESPACE").is_none() {
            namespace = config.namespace.or(namespace);
        }
        let mut connection = ConnectionOptions::try_from(profile).map_err(invalid)?;
        connection.retry_options = RetryOptions::builder().max_retries(3).build();
        Ok(Self {
            connection,
            namespace: namespace.unwrap_or_else(|| "default".to_owned()),
            client: OnceCell::new(),
        })
    }

    /// The server's host and port.
    pub fn address(&self) -> String {
        let url = &self.connection.target;
        format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default()
        )
    }

    fn unreachable_error(&self, reason: &str) -> Error {
        let address = self.address();
        unreachable(format!("cannot reach Temporal at {address}: {reason}"))
            .help("start it, or set `temporal.address` in the config file")
    }

    fn status_error(&self, status: &Status) -> Error {
        let help = match status.code() {
            Code::Unimplemented => {
                "flow needs standalone activities: a server of 1.31 or later, with them turned on"
            }
            Code::NotFound => "make the namespace, or change `temporal.namespace`",
            Code::Unauthenticated | Code::PermissionDenied => {
                "set TEMPORAL_API_KEY, or the TEMPORAL_TLS_ variables"
            }
            _ => return self.unreachable_error(status.message()),
        };
        unreachable(format!(
            "Temporal at {} refuses: {}",
            self.address(),
            status.message()
        ))
        .help(help)
    }

    async fn with_timeout<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(REQUEST_TIMEOUT, request)
            .await
            .map_err(|_| self.unreachable_error("it does not answer"))
    }

    pub async fn client(&self) -> Result<&Client> {
        let connect = async || {
            let failed = |error: &(dyn std::error::Error + 'static)| {
                let cause = std::iter::successors(Some(error), |error| error.source()).last();
                self.unreachable_error(&cause.unwrap_or(error).to_string())
            };
            let connection = Connection::connect(self.connection.clone())
                .await
                .map_err(|error| failed(&error))?;
            Client::new(
                connection,
                ClientOptions::new(self.namespace.clone()).build(),
            )
            .map_err(|error| failed(&error))
        };
        self.with_timeout(self.client.get_or_try_init(connect))
            .await?
    }

    /// Starts an activity that carries a message. Sending the same `id` again has no effect.
    pub async fn send(
        &self,
        queue: &str,
        id: &str,
        message: &Message,
        claim_timeout: Duration,
    ) -> Result<()> {
        let envelope = Envelope {
            version: version(),
            message: serde_json::json!(message),
        };
        let options = ActivityStartOptions::with_start_to_close_timeout(queue, id, LONGEST_CALL)
            .schedule_to_start_timeout(claim_timeout)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
            .id_conflict_policy(ActivityIdConflictPolicy::UseExisting)
            .id_reuse_policy(temporalio_client::ActivityIdReusePolicy::RejectDuplicate)
            .build();
        let client = self.client().await?;
        let start = client.start_activity(ActivityForwarder::deliver, envelope, options);
        match self.with_timeout(start).await? {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(StartActivityError::Rpc(status)) => Err(self.status_error(&status)),
            Err(other) => Err(self.unreachable_error(&other.to_string())),
        }
    }

    /// Fails if the namespace is missing, the key is bad, or the server is too old.
    pub async fn check(&self) -> Result<()> {
        let id = random_id("flow-check");
        self.send("flow.nobody", &id, &Message::Ping, Duration::from_secs(1))
            .await
    }

    pub async fn state(&self, id: &str) -> Result<ActivityState> {
        let options = ActivityDescribeOptions::builder()
            .include_outcome(true)
            .include_heartbeat_details(true)
            .build();
        let client = self.client().await?;
        let handle = client.get_activity_handle(ActivityForwarder::deliver, id, None);
        let activity = match self.with_timeout(handle.describe(options)).await? {
            Ok(activity) => activity,
            Err(ActivityInteractionError::NotFound(_)) => return Ok(ActivityState::Lost(None)),
            Err(ActivityInteractionError::Rpc(status)) => return Err(self.status_error(&status)),
            Err(other) => return Err(self.unreachable_error(&other.to_string())),
        };
        let heartbeat = activity.heartbeat_details::<Heartbeat>().await;
        let heartbeat = heartbeat.ok().flatten();
        if let Ok(Some(Ok(reply))) = activity.outcome().await {
            return Ok(ActivityState::Answered(reply));
        }
        Ok(match activity.status() {
            ActivityExecutionStatus::Running | ActivityExecutionStatus::Paused => match heartbeat {
                Some(heartbeat) => ActivityState::Taken(Box::new(heartbeat)),
                None => ActivityState::Waiting,
            },
            ActivityExecutionStatus::Canceled => {
                ActivityState::Cancelled(parse_cancel_reason(activity.canceled_reason()))
            }
            ActivityExecutionStatus::Terminated => {
                ActivityState::Cancelled(Some(CancelReason::WithFallback))
            }
            ActivityExecutionStatus::TimedOut if activity.last_started_time().is_none() => {
                ActivityState::Unclaimed
            }
            _ => ActivityState::Lost(heartbeat.map(|heartbeat| heartbeat.runner)),
        })
    }

    /// The state of an activity once it has ended, or once `timeout` has passed.
    pub async fn state_after_waiting(&self, id: &str, timeout: Duration) -> Result<ActivityState> {
        let _ = tokio::time::timeout(timeout, self.wait_for_end(id)).await;
        self.state(id).await
    }

    /// Returns when an activity has ended. After an error it never returns, so use it only to cut
    /// another wait short.
    pub async fn wait_for_end(&self, id: &str) {
        if let Ok(client) = self.client().await {
            let handle = client.get_activity_handle(ActivityForwarder::deliver, id, None);
            if !matches!(handle.result().await, Err(ActivityResultError::Rpc(_))) {
                return;
            }
        }
        std::future::pending().await
    }

    /// Cancels an activity. With a `reason`, its runner cancels the call too.
    pub async fn cancel(&self, id: &str, reason: Option<CancelReason>) -> Result<()> {
        let options = ActivityCancelOptions::builder()
            .reason(serde_json::json!(reason).to_string())
            .build();
        let client = self.client().await?;
        let handle = client.get_activity_handle(ActivityForwarder::deliver, id, None);
        match self.with_timeout(handle.cancel(options)).await? {
            Err(ActivityInteractionError::Rpc(status))
                if status.code() != Code::FailedPrecondition =>
            {
                Err(self.status_error(&status))
            }
            _ => Ok(()),
        }
    }

    /// Finds out what a runner should do, now that its activity has been cancelled.
    pub async fn cancel_request(&self, id: &str) -> Result<CancelRequest> {
        let options = ActivityDescribeOptions::builder().build();
        let client = self.client().await?;
        let handle = client.get_activity_handle(ActivityForwarder::deliver, id, None);
        let activity = match self.with_timeout(handle.describe(options)).await? {
            Ok(activity) => activity,
            Err(ActivityInteractionError::NotFound(_)) => return Ok(CancelRequest::StopReporting),
            Err(other) => return Err(self.unreachable_error(&other.to_string())),
        };
        let reason = parse_cancel_reason(activity.canceled_reason());
        Ok(match (activity.status(), reason) {
            (ActivityExecutionStatus::Terminated, _) => {
                CancelRequest::CancelCall(CancelReason::WithFallback)
            }
            (_, Some(reason)) => CancelRequest::CancelCall(reason),
            (ActivityExecutionStatus::Running, None) => CancelRequest::Continue,
            (_, None) => CancelRequest::StopReporting,
        })
    }
}

pub fn random_id(prefix: &str) -> String {
    let number = getrandom::u64().unwrap_or_else(|_| fastrand::u64(..));
    format!("{prefix}.{number:016x}")
}

/// Reads the reason that an activity was cancelled with. One that flow did not write comes from a
/// person who used Temporal's own tools, and cancels that call alone.
fn parse_cancel_reason(reason: Option<&str>) -> Option<CancelReason> {
    serde_json::from_str(reason?).unwrap_or(Some(CancelReason::WithFallback))
}
