//! Reads and writes the protocol's messages.
//!
//! lsp-server's own reader ends at the first malformed message, so flow finds the messages' bounds
//! itself.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use gen_lsp_types::Notification;
use lsp_server::{ErrorCode, Message};
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::base::error::{Error, Result};
use crate::frontend::protocol_streams::ProtocolStreams;

const LENGTH_HEADER: &str = "content-length:";

/// A larger length is taken for a damaged header, since waiting for so many bytes would swallow
/// the messages that follow.
const MAX_MESSAGE_BYTES: u64 = 1 << 30;

pub struct Connection {
    /// It closes when the client has gone away.
    pub incoming: UnboundedReceiver<serde_json::Result<Message>>,
    output: BufWriter<File>,
}

impl Connection {
    pub fn open() -> Result<Self> {
        let ProtocolStreams { input, output } = ProtocolStreams::take()?;
        let (sender, incoming) = unbounded_channel();
        let read_all = move || {
            let mut input = BufReader::new(input);
            while let Ok(Some(body)) = read_body(&mut input) {
                let _ = sender.send(serde_json::from_slice(&body));
            }
        };
        let spawned = std::thread::Builder::new().spawn(read_all);
        spawned.map_err(|error| Error::caused_by("cannot start a thread", error))?;
        let output = BufWriter::new(output);
        Ok(Self { incoming, output })
    }

    pub fn send(&mut self, message: impl Into<Message>) -> io::Result<()> {
        message.into().write(&mut self.output)
    }

    pub fn notify<N: Notification>(&mut self, params: N::Params) -> io::Result<()> {
        self.send(lsp_server::Notification::new(N::METHOD.to_string(), params))
    }

    /// The reply to a message that cannot be read has a null id, which lsp-server cannot write.
    pub fn refuse_malformed(&mut self, error: &serde_json::Error) -> io::Result<()> {
        let code = match error.is_data() {
            true => ErrorCode::InvalidRequest,
            false => ErrorCode::ParseError,
        };
        let error = json!({ "code": code as i32, "message": error.to_string() });
        let body = json!({ "jsonrpc": "2.0", "id": null, "error": error }).to_string();
        write!(self.output, "Content-Length: {}\r\n\r\n{body}", body.len())?;
        self.output.flush()
    }
}

/// The next message's body, or None at the end of the input. Anything before its header is skipped.
fn read_body(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        if input.read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        // The rest of a damaged message may come before the header, on the same line.
        if let Some((_, digits)) = line.rsplit_once(LENGTH_HEADER) {
            let number = digits.trim().parse().ok();
            length = number.filter(|bytes| *bytes <= MAX_MESSAGE_BYTES);
        } else if let Some(length) = length.filter(|_| line.trim().is_empty()) {
            let mut body = Vec::new();
            input.take(length).read_to_end(&mut body)?;
            return Ok(Some(body));
        }
    }
}
