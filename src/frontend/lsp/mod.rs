//! `flow lsp`: a language server on standard input and output.
//!
//! This folder only speaks the protocol. What it says comes from `service/editing/`.

mod connection;
mod diagnostics;
mod documents;
mod positions;
mod requests;
mod session;

use std::io;
use std::path::PathBuf;

use gen_lsp_types as lsp;
use lsp::{LspNotificationMethod, LspRequestMethod as Method};
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use serde_json::{Value, from_value, json};

use super::{Exit, current_project};
use crate::base::error::Result;
use connection::Connection;
use positions::Columns;
use session::Session;

/// The files whose changes on disk the client is asked to report. Others are read again with the
/// next keystroke.
const WATCHED_FILES: &str = "**/{*.yaml,*.yml,*.json,*.md,*.txt,flow.lock}";

#[derive(clap::Args)]
pub struct Args {
    /// Has no effect. Some editors pass it to every language server
    #[arg(long, hide = true)]
    stdio: bool,
}

struct Server {
    connection: Connection,
    working_dir: PathBuf,
    /// None before `initialize`.
    session: Option<Session>,
    can_watch_files: bool,
    is_shut_down: bool,
}

/// Why a request gets no result.
struct Refusal(ErrorCode, String);

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self(ErrorCode::InvalidParams, error.to_string())
    }
}

pub async fn main() -> Result<Exit> {
    let mut server = Server {
        working_dir: current_project()?.working_dir,
        connection: Connection::open()?,
        session: None,
        can_watch_files: false,
        is_shut_down: false,
    };
    // Writing fails only when the client has gone away, which is an ordinary end.
    Ok(server.serve().await.unwrap_or(Exit::Success))
}

impl Server {
    async fn serve(&mut self) -> io::Result<Exit> {
        while let Some(message) = self.connection.incoming.recv().await {
            match message {
                Err(error) => self.connection.refuse_malformed(&error)?,
                Ok(Message::Request(request)) => self.reply_to(request).await?,
                Ok(Message::Notification(it)) if it.method == "exit" => {
                    // The protocol asks for the exit code 1 if there was no `shutdown`.
                    return Ok(match self.is_shut_down {
                        true => Exit::Success,
                        false => Exit::Failed,
                    });
                }
                Ok(Message::Notification(notification)) => self.take_note(notification)?,
                Ok(Message::Response(_)) => {}
            }
            // While keystrokes are waiting, only the last of them needs a check.
            if self.connection.incoming.is_empty() {
                self.publish_diagnostics().await?;
            }
        }
        Ok(Exit::Success)
    }

    async fn publish_diagnostics(&mut self) -> io::Result<()> {
        match &mut self.session {
            Some(session) => session.publish_diagnostics(&mut self.connection).await,
            None => Ok(()),
        }
    }

    fn take_note(&mut self, notification: Notification) -> io::Result<()> {
        let method = notification.method.clone();
        if method == "initialized" && self.can_watch_files {
            return self.connection.send(request_to_watch_files());
        }
        if let Some(Err(error)) = self.session.as_mut().map(|it| it.take_note(notification)) {
            let message = format!("flow cannot use this `{method}`: {error}");
            let params = lsp::LogMessageParams::new(lsp::MessageType::Error, message);
            return self
                .connection
                .notify::<lsp::LogMessageNotification>(params);
        }
        Ok(())
    }

    async fn reply_to(&mut self, request: Request) -> io::Result<()> {
        // Quick fixes, and the names in a prompt file, depend on the latest check.
        self.publish_diagnostics().await?;
        let response = match self.result_of(&request.method, request.params).await {
            Ok(result) => Response::new_ok(request.id, result),
            Err(Refusal(code, message)) => Response::new_err(request.id, code as i32, message),
        };
        self.connection.send(response)
    }

    async fn result_of(&mut self, method: &str, params: Value) -> Result<Value, Refusal> {
        let refuse = |code, message: &str| Err(Refusal(code, message.to_owned()));
        if self.is_shut_down {
            return refuse(ErrorCode::InvalidRequest, "the server has been shut down");
        }
        let Some(session) = &mut self.session else {
            return match Method::from(method) {
                Method::Initialize => Ok(json!(self.initialize(from_value(params)?))),
                _ => refuse(ErrorCode::ServerNotInitialized, "send `initialize` first"),
            };
        };
        Ok(match Method::from(method) {
            Method::TextDocumentCompletion => json!(session.complete(from_value(params)?).await),
            Method::TextDocumentHover => json!(session.hover(from_value(params)?).await),
            Method::TextDocumentDefinition => json!(session.definition(from_value(params)?).await),
            Method::TextDocumentDocumentSymbol => json!(session.outline(&from_value(params)?)),
            Method::TextDocumentCodeAction => json!(session.quick_fixes(&from_value(params)?)),
            Method::Shutdown => {
                self.is_shut_down = true;
                Value::Null
            }
            Method::Initialize => return refuse(ErrorCode::InvalidRequest, "already initialized"),
            _ => {
                return refuse(
                    ErrorCode::MethodNotFound,
                    &format!("unknown method `{method}`"),
                );
            }
        })
    }

    fn initialize(&mut self, params: lsp::InitializeParams) -> lsp::InitializeResult {
        let client = params.capabilities;
        let watching = client.workspace.and_then(|it| it.did_change_watched_files);
        self.can_watch_files = watching.is_some_and(|it| it.dynamic_registration == Some(true));
        let encodings = client.general.and_then(|it| it.position_encodings);
        let (columns, encoding) = Columns::choose(&encodings.unwrap_or_default());
        self.session = Some(Session::new(&self.working_dir, columns));
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let server = lsp::ServerInfo::new("flow".to_owned(), Some(version));
        lsp::InitializeResult::new(capabilities(encoding), Some(server))
    }
}

fn capabilities(encoding: lsp::PositionEncodingKind) -> lsp::ServerCapabilities {
    let sync = lsp::TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(lsp::TextDocumentSyncKind::Full),
        save: Some(true.into()),
        ..lsp::TextDocumentSyncOptions::default()
    };
    let completion = lsp::CompletionOptions {
        trigger_characters: Some([".", "{", "[", "/"].map(str::to_owned).into()),
        ..lsp::CompletionOptions::default()
    };
    lsp::ServerCapabilities {
        position_encoding: Some(encoding),
        text_document_sync: Some(sync.into()),
        completion_provider: Some(completion),
        hover_provider: Some(true.into()),
        definition_provider: Some(true.into()),
        document_symbol_provider: Some(true.into()),
        code_action_provider: Some(true.into()),
        ..lsp::ServerCapabilities::default()
    }
}

fn request_to_watch_files() -> Request {
    let name = "watched-files".to_owned();
    let registration = lsp::Registration::new(
        name.clone(),
        LspNotificationMethod::WorkspaceDidChangeWatchedFiles.to_string(),
        Some(json!({ "watchers": [{ "globPattern": WATCHED_FILES }] })),
    );
    let method = Method::ClientRegisterCapability.to_string();
    Request::new(
        name.into(),
        method,
        lsp::RegistrationParams::new(vec![registration]),
    )
}
