//! Carries the protocol's messages over standard input and output.

use std::io;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::fs::File;

use crate::frontend::protocol_streams::ProtocolStreams;

/// rmcp's own transport, without the responses that the client sends.
///
/// The server asks nothing, so each response is a mistake. rmcp would end at one that comes before
/// `initialize`.
pub struct WithoutResponses(AsyncRwTransport<RoleServer, File, File>);

impl WithoutResponses {
    pub fn new(streams: ProtocolStreams) -> Self {
        let ProtocolStreams { input, output } = streams;
        Self(AsyncRwTransport::new(input.into(), output.into()))
    }
}

impl Transport<RoleServer> for WithoutResponses {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            match self.0.receive().await? {
                JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {}
                message => return Some(message),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.0.close().await
    }
}
