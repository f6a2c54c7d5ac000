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

use super::unreachable;
use super::wire::{Beat, Envelope, Message, Reply, version};
use crate::error::{Error, Result};
use crate::keeper::Cancel;
use crate::runner::call::RunnerId;
use crate::workflow::config::Temporal;

const PATIENCE: Duration = Duration::from_secs(8);
/// A runner that is silent for this long is asked whether it still has its call.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);
/// Temporal needs some limit, but the keeper has the real one.
const LONGEST_CALL: Duration = Duration::from_secs(365 * 24 * 3600);

/// A message that has come to a runner. Dropping `reply` fails its activity.
pub struct Arrival {
    pub context: ActivityContext,
    pub envelope: Envelope,
    pub reply: oneshot::Sender<Reply>,
}

/// Hands activities, which the SDK wants to be `Send`, to the runner's own task.
pub struct Letterbox(pub mpsc::UnboundedSender<Arrival>);

#[activities]
impl Letterbox {
    #[activity(name = "flow")]
    pub async fn deliver(
        self: std::sync::Arc<Self>,
        context: ActivityContext,
        envelope: Envelope,
    ) -> Result<Reply, ActivityError> {
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send(Arrival {
            context,
            envelope,
            reply,
        });
        Ok(replied.await?)
    }
}

/// What has become of a message.
pub enum Standing {
    Waiting,
    Taken(Box<Beat>),
    Answered(Reply),
    /// No runner took it in time.
    Unclaimed,
    /// Its runner fell silent, or the server has forgotten it.
    Lost(Option<RunnerId>),
    /// With why, if that was to end the call.
    Withdrawn(Option<Cancel>),
}

pub struct Link {
    connection: ConnectionOptions,
    pub namespace: String,
    client: OnceCell<Client>,
}

impl Link {
    /// It connects when it is first used.
    pub fn new(config: Option<&Temporal>) -> Result<Self> {
        let invalid = |error| {
            Error::usage(format!("cannot use the settings for Temporal: {error}"))
                .help("check `temporal` in the config file, and the TEMPORAL_ variables")
        };
        let mut profile = load_client_config_profile(Default::default(), None).map_err(invalid)?;
        let written = config.cloned().unwrap_or_default();
        let unless_set = |value: Option<String>, variable| {
            value.filter(|_| std::env::var_os(variable).is_none())
        };
        profile.address = unless_set(written.address, "TEMPORAL_ADDRESS").or(profile.address);
        let namespace =
            unless_set(written.namespace, "TEMPORAL_NAMESPACE").or(profile.namespace.take());
        let mut connection = ConnectionOptions::try_from(profile).map_err(invalid)?;
        connection.retry_options = RetryOptions::builder().max_retries(3).build();
        Ok(Self {
            connection,
            namespace: namespace.unwrap_or_else(|| "default".to_owned()),
            client: OnceCell::new(),
        })
    }

    pub fn address(&self) -> String {
        let url = &self.connection.target;
        format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default()
        )
    }

    fn silent(&self, why: &str) -> Error {
        unreachable(format!(
            "cannot reach Temporal at {}: {why}",
            self.address()
        ))
        .help("start it, or set `temporal.address` in the config file")
    }

    fn refused(&self, status: &Status) -> Error {
        let help = match status.code() {
            Code::Unimplemented => {
                "flow needs standalone activities: a server of 1.31 or later, with them turned on"
            }
            Code::NotFound => "make the namespace, or change `temporal.namespace`",
            Code::Unauthenticated | Code::PermissionDenied => {
                "set TEMPORAL_API_KEY, or the TEMPORAL_TLS_ variables"
            }
            _ => return self.silent(status.message()),
        };
        unreachable(format!(
            "Temporal at {} refuses: {}",
            self.address(),
            status.message()
        ))
        .help(help)
    }

    async fn soon<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        tokio::time::timeout(PATIENCE, request)
            .await
            .map_err(|_| self.silent("it does not answer"))
    }

    pub async fn client(&self) -> Result<&Client> {
        let connect = async || {
            let failed = |error: &(dyn std::error::Error + 'static)| {
                let cause = std::iter::successors(Some(error), |error| error.source()).last();
                self.silent(&cause.unwrap_or(error).to_string())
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
        self.soon(self.client.get_or_try_init(connect)).await?
    }

    /// Sending one `id` twice sends it once. It is unclaimed if no runner takes it `within` that time.
    pub async fn send(
        &self,
        queue: &str,
        id: &str,
        message: &Message,
        within: Duration,
    ) -> Result<()> {
        let envelope = Envelope {
            version: version(),
            message: serde_json::json!(message),
        };
        let options = ActivityStartOptions::with_start_to_close_timeout(queue, id, LONGEST_CALL)
            .schedule_to_start_timeout(within)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
            .id_conflict_policy(ActivityIdConflictPolicy::UseExisting)
            .id_reuse_policy(temporalio_client::ActivityIdReusePolicy::RejectDuplicate);
        match self
            .soon(self.client().await?.start_activity(
                Letterbox::deliver,
                envelope,
                options.build(),
            ))
            .await?
        {
            Ok(_) | Err(StartActivityError::AlreadyStarted { .. }) => Ok(()),
            Err(StartActivityError::Rpc(status)) => Err(self.refused(&status)),
            Err(other) => Err(self.silent(&other.to_string())),
        }
    }

    /// Finds a missing namespace, a bad key or too old a server.
    pub async fn check(&self) -> Result<()> {
        self.send(
            "flow.nobody",
            &fresh_id("flow-check"),
            &Message::RollCall,
            Duration::from_secs(1),
        )
        .await
    }

    pub async fn standing(&self, id: &str) -> Result<Standing> {
        let options = ActivityDescribeOptions::builder()
            .include_outcome(true)
            .include_heartbeat_details(true)
            .build();
        let handle = self
            .client()
            .await?
            .get_activity_handle(Letterbox::deliver, id, None);
        let found = match self.soon(handle.describe(options)).await? {
            Ok(found) => found,
            Err(ActivityInteractionError::NotFound(_)) => return Ok(Standing::Lost(None)),
            Err(ActivityInteractionError::Rpc(status)) => return Err(self.refused(&status)),
            Err(other) => return Err(self.silent(&other.to_string())),
        };
        let beat = found.heartbeat_details::<Beat>().await.ok().flatten();
        Ok(match (found.status(), found.outcome().await) {
            (_, Ok(Some(Ok(reply)))) => Standing::Answered(reply),
            (ActivityExecutionStatus::Running | ActivityExecutionStatus::Paused, _) => {
                beat.map_or(Standing::Waiting, |beat| Standing::Taken(Box::new(beat)))
            }
            (ActivityExecutionStatus::Canceled, _) => {
                Standing::Withdrawn(cancel_of(found.canceled_reason()))
            }
            (ActivityExecutionStatus::Terminated, _) => Standing::Withdrawn(Some(Cancel::Alone)),
            (ActivityExecutionStatus::TimedOut, _) if found.last_started_time().is_none() => {
                Standing::Unclaimed
            }
            _ => Standing::Lost(beat.map(|beat| beat.runner)),
        })
    }

    /// Returns when its standing is final, and never on an error, so that it can only cut a wait short.
    pub async fn ended(&self, id: &str) {
        if let Ok(client) = self.client().await {
            let result = client
                .get_activity_handle(Letterbox::deliver, id, None)
                .result()
                .await;
            if !matches!(result, Err(ActivityResultError::Rpc(_))) {
                return;
            }
        }
        std::future::pending().await
    }

    /// With a `why` its runner ends the call too.
    pub async fn withdraw(&self, id: &str, why: Option<Cancel>) -> Result<()> {
        let options = ActivityCancelOptions::builder()
            .reason(serde_json::json!(why).to_string())
            .build();
        let handle = self
            .client()
            .await?
            .get_activity_handle(Letterbox::deliver, id, None);
        match self.soon(handle.cancel(options)).await? {
            Err(ActivityInteractionError::Rpc(status))
                if status.code() != Code::FailedPrecondition =>
            {
                Err(self.refused(&status))
            }
            _ => Ok(()),
        }
    }

    /// For a runner whose activity was cancelled: why its call must end, if it must. None if the activity is over.
    pub async fn why_cancelled(&self, id: &str) -> Result<Option<Option<Cancel>>> {
        let handle = self
            .client()
            .await?
            .get_activity_handle(Letterbox::deliver, id, None);
        match self
            .soon(handle.describe(ActivityDescribeOptions::builder().build()))
            .await?
        {
            Ok(found) => {
                let why = cancel_of(found.canceled_reason());
                Ok(match found.status() {
                    ActivityExecutionStatus::Running => Some(why),
                    ActivityExecutionStatus::Terminated => Some(Some(Cancel::Alone)),
                    _ => why.map(Some),
                })
            }
            Err(ActivityInteractionError::NotFound(_)) => Ok(None),
            Err(other) => Err(self.silent(&other.to_string())),
        }
    }
}

pub fn fresh_id(prefix: &str) -> String {
    format!(
        "{prefix}.{:016x}",
        getrandom::u64().unwrap_or_else(|_| fastrand::u64(..))
    )
}

/// A reason that is not flow's is a person's, from Temporal's own tools.
fn cancel_of(reason: Option<&str>) -> Option<Cancel> {
    serde_json::from_str(reason?).unwrap_or(Some(Cancel::Alone))
}
