//! The Agent Client Protocol.

use std::path::{Component, Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, InitializeRequest, LoadSessionRequest, NewSessionRequest,
    PermissionOptionKind, PromptRequest, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome, SessionConfigOption,
    SessionConfigOptionCategory, SessionConfigOptionValue, SessionId, SessionNotification,
    SessionUpdate, SetSessionConfigOptionRequest, StopReason, TextContent, ToolKind, UsageUpdate,
};
use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
};
use tokio::process::Command;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use super::{Message, Problem};
use crate::harness::decode::Usage;
use crate::harness::{FailureKind, Model};
use crate::workflow::agent::Access;

/// For an agent to save its session once its input has closed, or for its last lines to be read once it has exited.
const PARTING_TIME: Duration = Duration::from_secs(2);

struct Turn {
    dir: PathBuf,
    session: Option<String>,
    model: Model,
    /// The command line has not already chosen the model.
    must_choose_model: bool,
    prompt: String,
    /// Until then, updates are the replay of a loaded session's history.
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
    let turn = Turn {
        dir: dir.clone(),
        session,
        model: model.clone(),
        must_choose_model,
        prompt,
        has_begun: has_begun.clone(),
    };
    let on_update = async move |notification: SessionNotification, _: ConnectionTo<Agent>| {
        if has_begun.load(Ordering::SeqCst) {
            translate(notification.update)
        } else {
            Message::Busy
        }
        .send();
        Ok(())
    };
    let client = Client
        .v1()
        .on_receive_notification(on_update, on_receive_notification!())
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                responder.respond(RequestPermissionResponse::new(decide(
                    &request, access, &dir,
                )))
            },
            on_receive_request!(),
        );
    // Its standard error is ours, so that its last words are heard however early it dies.
    let cannot_run = |why: String| {
        Problem::new(
            FailureKind::Setup,
            format!("cannot run `{}`: {why}", program.display()),
        )
    };
    let agent = Command::new(&program)
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    let mut agent = agent.map_err(|error| cannot_run(error.to_string()))?;
    let (input, output) = agent
        .stdin
        .take()
        .zip(agent.stdout.take())
        .ok_or_else(|| cannot_run("it has no pipes".to_owned()))?;
    let streams = ByteStreams::new(input.compat_write(), output.compat());
    let talk = client.connect_with(streams, async |connection: ConnectionTo<Agent>| {
        Ok(turn.take(&connection).await)
    });
    let has_died = async {
        let _ = agent.wait().await;
        tokio::time::sleep(PARTING_TIME).await;
    };
    let ended = tokio::select! {
        ended = talk => ended.map_err(problem).flatten(),
        () = has_died => Err(Problem::new(None, "it exited in the middle of its turn")),
    };
    let _ = tokio::time::timeout(PARTING_TIME, agent.wait()).await;
    ended
}

fn problem(error: Error) -> Problem {
    let details = error
        .data
        .as_ref()
        .map(|data| format!(": {}", crate::template::show(data)))
        .unwrap_or_default();
    Problem {
        http_status: i32::from(error.code).try_into().ok(),
        ..Problem::new(None, format!("{}{details}", error.message))
    }
}

impl Turn {
    async fn take(self, connection: &ConnectionTo<Agent>) -> Result<(), Problem> {
        let (session, options) = self.open(connection).await?;
        Message::Session(session.to_string()).send();
        if let Some(name) = self.model.name.clone().filter(|_| self.must_choose_model) {
            let unusable = |why: String| {
                Problem::new(
                    FailureKind::Setup,
                    format!("it cannot be given the model `{name}`: {why}"),
                )
            };
            let option = options
                .iter()
                .find(|option| option.category == Some(SessionConfigOptionCategory::Model));
            let option =
                option.ok_or_else(|| unusable("put {{model}} in its `command`".to_owned()))?;
            let choose = SetSessionConfigOptionRequest::new(
                session.clone(),
                option.id.clone(),
                SessionConfigOptionValue::value_id(name.clone()),
            );
            connection
                .send_request(choose)
                .block_task()
                .await
                .map_err(|error| unusable(problem(error).message))?;
        }
        self.has_begun.store(true, Ordering::SeqCst);
        let prompt = PromptRequest::new(
            session,
            vec![ContentBlock::Text(TextContent::new(self.prompt))],
        );
        let response = connection
            .send_request(prompt)
            .block_task()
            .await
            .map_err(problem)?;
        if let Some(usage) = response.usage {
            Message::Usage(Usage {
                input_tokens: usage.input_tokens,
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

    async fn open(
        &self,
        connection: &ConnectionTo<Agent>,
    ) -> Result<(SessionId, Vec<SessionConfigOption>), Problem> {
        let agent = connection
            .send_request(InitializeRequest::new(ProtocolVersion::V1))
            .block_task()
            .await
            .map_err(problem)?;
        let Some(session) = self.session.clone().map(SessionId::new) else {
            let new = connection
                .send_request(NewSessionRequest::new(&self.dir))
                .block_task()
                .await
                .map_err(problem)?;
            return Ok((new.session_id, new.config_options.unwrap_or_default()));
        };
        let gone = |why: String| Problem::new(FailureKind::ConversationGone, why);
        if !agent.agent_capabilities.load_session {
            return Err(gone("it cannot load sessions".to_owned()));
        }
        let loaded = connection
            .send_request(LoadSessionRequest::new(session.clone(), &self.dir))
            .block_task()
            .await;
        Ok((
            session,
            loaded
                .map_err(|error| gone(problem(error).message))?
                .config_options
                .unwrap_or_default(),
        ))
    }
}

fn translate(update: SessionUpdate) -> Message {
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

fn decide(
    request: &RequestPermissionRequest,
    access: Access,
    dir: &Path,
) -> RequestPermissionOutcome {
    let call = &request.tool_call.fields;
    let is_inside = |path: &Path| {
        dir.join(path).starts_with(dir)
            && path.components().all(|part| part != Component::ParentDir)
    };
    let is_allowed = match (access, call.kind.unwrap_or(ToolKind::Other)) {
        (Access::Full, _) | (_, ToolKind::Read | ToolKind::Search | ToolKind::Think) => true,
        // A change of mode is how an agent gives itself more.
        (Access::Read, _) | (_, ToolKind::SwitchMode) => false,
        (_, ToolKind::Edit | ToolKind::Delete | ToolKind::Move) => call
            .locations
            .iter()
            .flatten()
            .all(|location| is_inside(&location.path)),
        (Access::Write, _) => true,
    };
    let title = call.title.clone().unwrap_or_else(|| "a tool".to_owned());
    if is_allowed {
        Message::Tool(title)
    } else {
        Message::Denied(title)
    }
    .send();
    // "Always" may be saved into the user's own settings, so it is never chosen.
    let wanted = if is_allowed {
        PermissionOptionKind::AllowOnce
    } else {
        PermissionOptionKind::RejectOnce
    };
    let option = request.options.iter().find(|option| option.kind == wanted);
    option.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    })
}
