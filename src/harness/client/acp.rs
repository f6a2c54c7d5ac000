//! The client for agents that speak the Agent Client Protocol.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, InitializeRequest, LoadSessionRequest, NewSessionRequest,
    PromptRequest, RequestPermissionRequest, RequestPermissionResponse, SessionConfigOption,
    SessionConfigOptionCategory, SessionConfigOptionValue, SessionId, SessionNotification,
    SessionUpdate, SetSessionConfigOptionRequest, StopReason, TextContent, UsageUpdate,
};
use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
};
use tokio::process::Command;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use super::acp_permissions::Permissions;
use super::{Message, Problem};
use crate::base::text;
use crate::model::{Access, FailureKind, Model, Usage};

/// How long an agent has to save its session once its input has closed. Also how long its last
/// lines may take to be read once it has exited.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// One prompt, and the session in which to send it.
struct SessionPrompt {
    dir: PathBuf,
    session: Option<String>,
    model: Model,
    /// Whether the model must be chosen through the protocol, as the command line does not name it.
    must_choose_model: bool,
    prompt: String,
    /// Whether the prompt has been sent. Updates before that replay a loaded session's history.
    has_begun: Arc<AtomicBool>,
}

pub async fn ask(
    program: PathBuf,
    args: Vec<String>,
    session: Option<String>,
    model: &Model,
    access: Access,
    prompt: String,
) -> Result<(), Problem> {
    let dir = std::env::current_dir().map_err(|error| Problem::new(None, error.to_string()))?;
    let must_choose_model = model
        .name
        .as_ref()
        .is_some_and(|name| !args.iter().any(|arg| arg.ends_with(name)));
    let has_begun = Arc::new(AtomicBool::new(false));
    let turn = SessionPrompt {
        dir: dir.clone(),
        session,
        model: model.clone(),
        must_choose_model,
        prompt,
        has_begun: has_begun.clone(),
    };
    let permissions = Permissions::new(access, dir);
    let listener = permissions.clone();
    let on_update = async move |notification: SessionNotification, _: ConnectionTo<Agent>| {
        listener.record(&notification.update);
        if has_begun.load(Ordering::SeqCst) {
            to_message(notification.update).send();
        } else {
            Message::Busy.send();
        }
        Ok(())
    };
    let client = Client
        .v1()
        .on_receive_notification(on_update, on_receive_notification!())
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                responder.respond(RequestPermissionResponse::new(permissions.decide(&request)))
            },
            on_receive_request!(),
        );
    let cannot_run = |reason: &str| {
        let message = format!("cannot run `{}`: {reason}", program.display());
        Problem::new(FailureKind::Setup, message)
    };
    // The agent inherits standard error, so that its error is recorded however early it dies.
    let mut agent = Command::new(&program)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| cannot_run(&error.to_string()))?;
    let (Some(input), Some(output)) = (agent.stdin.take(), agent.stdout.take()) else {
        return Err(cannot_run("it has no pipes"));
    };
    let streams = ByteStreams::new(input.compat_write(), output.compat());
    let conversation = client.connect_with(streams, async |connection: ConnectionTo<Agent>| {
        Ok(turn.run(&connection).await)
    });
    let has_died = async {
        let _ = agent.wait().await;
        tokio::time::sleep(EXIT_GRACE).await;
    };
    let ended = tokio::select! {
        ended = conversation => ended.map_err(to_problem).flatten(),
        () = has_died => Err(Problem::new(None, "it exited in the middle of its turn")),
    };
    let _ = tokio::time::timeout(EXIT_GRACE, agent.wait()).await;
    ended
}

fn to_problem(error: Error) -> Problem {
    let message = match &error.data {
        Some(data) => format!("{}: {}", error.message, text::show(data)),
        None => error.message.to_string(),
    };
    Problem {
        http_status: i32::from(error.code).try_into().ok(),
        ..Problem::new(None, message)
    }
}

/// A session that the agent has opened.
struct OpenSession {
    id: SessionId,
    options: Vec<SessionConfigOption>,
}

impl OpenSession {
    async fn choose_model(
        &self,
        connection: &ConnectionTo<Agent>,
        name: &str,
    ) -> Result<(), Problem> {
        let failed = |reason: &str| {
            let message = format!("it cannot be given the model `{name}`: {reason}");
            Problem::new(FailureKind::Setup, message)
        };
        let category = Some(SessionConfigOptionCategory::Model);
        let Some(option) = self
            .options
            .iter()
            .find(|option| option.category == category)
        else {
            return Err(failed("put {{model}} in its `command`"));
        };
        let value = SessionConfigOptionValue::value_id(name.to_owned());
        let request = SetSessionConfigOptionRequest::new(self.id.clone(), option.id.clone(), value);
        match connection.send_request(request).block_task().await {
            Ok(_) => Ok(()),
            Err(error) => Err(failed(&to_problem(error).message)),
        }
    }
}

impl SessionPrompt {
    async fn run(self, connection: &ConnectionTo<Agent>) -> Result<(), Problem> {
        let session = self.open_session(connection).await?;
        Message::Session(session.id.to_string()).send();
        if self.must_choose_model
            && let Some(name) = &self.model.name
        {
            session.choose_model(connection, name).await?;
        }
        self.has_begun.store(true, Ordering::SeqCst);
        let prompt = PromptRequest::new(
            session.id,
            vec![ContentBlock::Text(TextContent::new(self.prompt))],
        );
        let response = connection
            .send_request(prompt)
            .block_task()
            .await
            .map_err(to_problem)?;
        if let Some(usage) = response.usage {
            Message::Usage(Usage {
                input_tokens: usage.input_tokens,
                // The protocol does not say whether its cached tokens are a part of its input.
                cached_input_tokens: 0,
                output_tokens: usage.output_tokens,
                cost_usd: None,
            })
            .send();
        }
        match response.stop_reason {
            StopReason::EndTurn => Ok(()),
            reason => Err(Problem::new(
                FailureKind::NoAnswer,
                format!("it stopped early: {reason:?}"),
            )),
        }
    }

    /// Loads the session that the turn continues, or starts a new one.
    async fn open_session(&self, connection: &ConnectionTo<Agent>) -> Result<OpenSession, Problem> {
        let agent = connection
            .send_request(InitializeRequest::new(ProtocolVersion::V1))
            .block_task()
            .await
            .map_err(to_problem)?;
        let Some(session) = self.session.clone().map(SessionId::new) else {
            let new = connection
                .send_request(NewSessionRequest::new(&self.dir))
                .block_task()
                .await
                .map_err(to_problem)?;
            return Ok(OpenSession {
                id: new.session_id,
                options: new.config_options.unwrap_or_default(),
            });
        };
        let gone = |why: String| Problem::new(FailureKind::ConversationGone, why);
        if !agent.agent_capabilities.load_session {
            return Err(gone("it cannot load sessions".to_owned()));
        }
        let loaded = connection
            .send_request(LoadSessionRequest::new(session.clone(), &self.dir))
            .block_task()
            .await
            .map_err(|error| gone(to_problem(error).message))?;
        Ok(OpenSession {
            id: session,
            options: loaded.config_options.unwrap_or_default(),
        })
    }
}

fn to_message(update: SessionUpdate) -> Message {
    match update {
        SessionUpdate::AgentMessageChunk(ContentChunk {
            content: ContentBlock::Text(text),
            ..
        }) => Message::Words(text.text),
        SessionUpdate::ToolCall(call) => Message::Tool(call.title),
        SessionUpdate::UsageUpdate(UsageUpdate {
            cost: Some(cost), ..
        }) if cost.currency == "USD" => Message::Totals(Usage {
            cost_usd: Some(cost.amount),
            ..Usage::default()
        }),
        _ => Message::Busy,
    }
}
